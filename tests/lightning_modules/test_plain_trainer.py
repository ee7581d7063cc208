"""The models and DataModules in the hands of a Lightning user."""

import inspect
import json
import os
import subprocess
import sys

import lightning as L
import numpy as np
import polars as pl
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import WandbLogger
from polars.testing import assert_frame_equal
from torch.utils.data import DataLoader, TensorDataset

import roadrisk
from roadrisk import UserError, datamodules
from roadrisk.callbacks import AnticipationMetrics, PredictionsWriter, SeverityMetrics
from roadrisk.core.registry import public_names
from roadrisk.datamodules import TableDataModule, VideosDataModule, find_datamodule
from roadrisk.datamodules.source import READERS
from roadrisk.experiments.config import packaged_recipes, read_recipe
from roadrisk.lightning_modules import EAR, MLP, CNNXGBoost, Ensemble, Logistic, Looming, XGBoost, find_model
from tests import tiny_models as tiny
from tests import wandb_log
from tests.crash_tables import export
from tests.footage import marked
from tests.kitti_files import write_kitti
from tests.planted_models import Planted

QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "enable_model_summary": False}
SMALL = {
    "cnn-xgboost": {"n_estimators": 4, "dense_units": 8, "rebalance": "both"},
    "xgboost": {"n_estimators": 4},
    "ensemble": {"n_estimators": 4, "bags": 2, "width": 4},
    "random-forest": {"n_estimators": 4},
    "mobilenet-transformer": {"image_size": 2, "layers": 1},
    "mobilenet": {"image_size": 2},
}


@pytest.fixture(autouse=True)
def as_a_user(tmp_path, monkeypatch, flags_in_messages):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(UserError, "names_flags", False)
    L.seed_everything(3, verbose=False)
    export().write_csv("crashes.csv")


def crashes(**options):
    return TableDataModule("crashes.csv", target="severity", **options)


def fit(model, data, **options):
    trainer = L.Trainer(**QUIET | {"max_epochs": 2} | options)
    trainer.fit(model, datamodule=data)
    return trainer


def predicted(model, data):
    return pl.concat(L.Trainer(**QUIET).predict(model, datamodule=data)).sort(model.KEY)


@pytest.mark.parametrize("name", packaged_recipes())
def test_every_recipe_scores_as_on_the_command_line(name, cli, no_pictures, scenes, tiny_models, tmp_path):
    recipe = read_recipe(name)
    model_class = find_model(recipe["architecture"])
    small = tiny_models.get(recipe["architecture"], SMALL.get(name, {}))
    if model_class.task == "anticipation":
        dataset, root, options, metrics = (
            "videos",
            scenes,
            {"size": 64, "window_s": 1, "rate": 2},
            [AnticipationMetrics()],
        )
    elif model_class.task == "severity":
        dataset, root, options, metrics = "table", "crashes.csv", {"target": "severity"}, [SeverityMetrics()]
        small = small | {"size_curve": 0}
    else:
        dataset, root, options, metrics = "kitti", write_kitti(tmp_path / "kitti"), {}, []
        small = {"language_model": tiny.save(tmp_path, tiny.smol_vlm), "detector": tiny.save(tmp_path, tiny.detr)}
    trainer_options = recipe["trainer"] | {"max_epochs": 2, "limit_train_batches": 2, "precision": "32-true"}
    sections = {"model": small, "data": options | {"root": root}, "trainer": trainer_options | {"accelerator": "cpu"}}
    flags = [f"--{section}.{key}={value}" for section, some in sections.items() for key, value in some.items()]
    cli("train", name, *flags, "--seed=3", "--wandb=disabled", "--out=run")
    theirs = pl.read_parquet("run/predictions.parquet").filter(split="test")

    L.seed_everything(3, verbose=False)
    variant = recipe["model"] if name in ("lotvs-cap", "mobilenet") else {}  # These have no class of their own.
    model, data = model_class(**variant | small), find_datamodule(dataset)(root, **options)
    trainer = L.Trainer(**QUIET, **trainer_options, callbacks=metrics)
    trainer.fit(model, datamodule=data)
    (result,) = trainer.test(model, datamodule=data, verbose=False)
    ours = pl.concat(trainer.predict(model, datamodule=data)).sort(model.KEY)
    assert_frame_equal(ours, theirs.select(ours.columns), abs_tol=1e-6)
    expected, headline = json.loads((tmp_path / "run/metrics.json").read_text()), "auc" if metrics else "loss"
    assert result[f"test/{headline}"] == pytest.approx(expected["test"][headline], abs=1e-5)

    trainer.save_checkpoint("model.ckpt")
    loaded, fresh = model_class.load_from_checkpoint("model.ckpt"), find_datamodule(dataset)(root, **options)
    assert_frame_equal(predicted(loaded, fresh), ours, abs_tol=1e-6)
    (validated,) = L.Trainer(**QUIET).validate(loaded, datamodule=fresh, verbose=False)
    assert validated[f"val/{headline}"] == pytest.approx(expected["val"][headline], abs=1e-5)
    assert loaded.hparams == model.hparams


@pytest.mark.parametrize("dataset", public_names(READERS))
def test_every_dataset_has_a_datamodule_whose_arguments_are_its_flags(dataset):
    cls = find_datamodule(dataset)
    assert getattr(datamodules, cls.__name__) is cls and issubclass(cls, L.LightningDataModule)
    assert list(inspect.signature(cls).parameters) == [*inspect.signature(cls.SOURCE).parameters, "seed"]


def test_a_datamodule_works_without_a_model(scenes):
    for data, part in ((crashes(), "x"), (VideosDataModule(scenes, size=32, batch_size=2), "frames")):
        data.setup("fit")
        for loader in (data.train_dataloader(), data.val_dataloader(), data.test_dataloader()):
            assert len(getattr(next(iter(loader)), part)) > 1


@pytest.mark.parametrize(
    "make", [MLP, lambda: CNNXGBoost(**SMALL["cnn-xgboost"]), Logistic], ids=["net", "both", "once"]
)
def test_lightning_s_own_callbacks_and_logger(make, tmp_path):
    saver, logger = ModelCheckpoint(monitor="val/loss", save_last=True), WandbLogger(offline=True, save_dir=tmp_path)
    callbacks = [saver, EarlyStopping("val/auc", patience=9, mode="max"), PredictionsWriter("scores.parquet")]
    trainer = fit(model := make(), data := crashes(), callbacks=callbacks, logger=logger, max_epochs=3)
    assert [stop.patience for stop in trainer.early_stopping_callbacks] == [9]
    (result,) = trainer.test(make(), datamodule=data, ckpt_path=saver.best_model_path, verbose=False)
    logger.experiment.finish()
    assert_frame_equal(pl.read_parquet("scores.parquet"), predicted(model, data))
    assert any(row.get("test/auc") == pytest.approx(result["test/auc"]) for row in wandb_log.read(tmp_path).history)


@pytest.mark.parametrize(
    "make", [lambda: MLP(schedule="plateau", patience=4, lr=0.2), lambda: CNNXGBoost(n_estimators=4)]
)
def test_ckpt_path_goes_on_as_if_never_stopped(make):
    saver = ModelCheckpoint("epochs", "{epoch}", save_top_k=-1)
    fit(whole := make(), crashes(), max_epochs=6, callbacks=[saver])
    L.Trainer(**QUIET, max_epochs=6).fit(resumed := make(), datamodule=crashes(), ckpt_path="epochs/epoch=2.ckpt")
    assert_frame_equal(predicted(resumed, crashes()), predicted(whole, crashes()), check_exact=True)
    with pytest.raises(UserError, match="has changed"):
        L.Trainer(**QUIET).fit(make(), datamodule=crashes(seed=9), ckpt_path="epochs/epoch=2.ckpt")
    if whole.STAGED:
        with pytest.raises(UserError, match="lacks its last stage"):
            predicted(CNNXGBoost.load_from_checkpoint("epochs/epoch=2.ckpt"), crashes())


@pytest.mark.parametrize("option", ["fast_dev_run", "overfit_batches", "accumulate_grad_batches", "max_steps"])
def test_the_trainer_s_own_options(option, scenes, tiny_models, cli, no_pictures):
    video = Looming(**tiny_models["looming"]), VideosDataModule(scenes, size=64, window_s=1, rate=2, pass_size=2)
    for model, data in (video, (MLP(), crashes(batch_size=16))):
        trainer = fit(model, data, **{option: 2})
        assert trainer.accumulate_grad_batches == (2 if option == "accumulate_grad_batches" else 1)
        assert [getattr(model, name) for name in model.FITTED[:1]] not in ([0.5], [1.0]) or option == "fast_dev_run"
    flags = ["--data.rows=400", "--trainer.max_epochs=1", "--model.size_curve=0", "--wandb=disabled", "--out=run"]
    assert ("PARTIAL" in cli("train", "mlp", *flags, f"--trainer.{option}=2")) == (option == "fast_dev_run")


def test_the_command_line_takes_callbacks_and_loggers(cli, no_pictures, tmp_path):
    words = ["--trainer.logger=CSVLogger", "--trainer.logger.save_dir=logs", "--trainer.callbacks+=LearningRateMonitor"]
    words += ["--data.rows=400", "--trainer.max_epochs=1", "--model.size_curve=0", "--folds=2"]
    cli("train", "mlp", *words, "--wandb=disabled", "--out=run")
    cli("train", "run/config.yaml", "--wandb=disabled", "--out=again")
    logs = [pl.read_csv(path).columns for path in tmp_path.glob("logs/*/*/metrics.csv")]
    assert len(logs) == 4 and all({"lr-AdamW", "val/auc", "test/auc"} <= set(columns) for columns in logs)


@pytest.mark.parametrize("make", [lambda: MLP(rebalance="weights"), lambda: XGBoost(n_estimators=20)])
def test_rows_from_a_loader_of_your_own(make):
    x = 50 * torch.randn(900, 3) + 1000
    y = (x[:, 0] > 1000).long() + (x[:, 0] > 1060)
    train, val, test = (DataLoader(TensorDataset(x[i::3], y[i::3]), 32, shuffle=not i) for i in range(3))
    trainer = L.Trainer(**QUIET, max_epochs=5, callbacks=[SeverityMetrics()])
    trainer.fit(model := make(), train, val)
    assert trainer.test(model, test, verbose=False)[0]["test/auc"] > 0.9
    trainer.save_checkpoint("model.ckpt")
    p = pl.concat(trainer.predict(model, DataLoader(x[:40], batch_size=16))).select("^p_.*$")
    assert np.allclose(type(model).load_from_checkpoint("model.ckpt")(x[:40]).detach(), p, atol=1e-6)


def test_clips_from_a_loader_of_your_own(tiny_models, scenes):
    clips = torch.stack(
        [torch.from_numpy(marked(15, 9 if i % 2 else 99, seed=i).repeat(2, 1).repeat(2, 2)) for i in range(6)]
    )
    loader = DataLoader(TensorDataset(clips, torch.tensor([np.nan, 2.7] * 3)), 2)
    for model in (EAR(**tiny_models["ear"]), Looming(**tiny_models["looming"])):
        trainer = L.Trainer(**QUIET, max_epochs=1, callbacks=[AnticipationMetrics()])
        trainer.fit(model, loader, loader)
        assert 0 <= trainer.test(model, loader, verbose=False)[0]["test/auc"] <= 1
        trainer.save_checkpoint("model.ckpt")
        risk = type(model).load_from_checkpoint("model.ckpt")(clips).detach()
        assert np.allclose(risk.flatten(), pl.concat(trainer.predict(model, loader))["risk"], atol=1e-5)
    assert len(roadrisk.load("model.ckpt").predict(scenes / "videos/00000.mp4")) == 30
    with pytest.raises(UserError, match="uint8 RGB clips"):
        model(clips.float())


def test_a_fitted_model_scores_new_records_and_is_never_tested_on_what_it_saw():
    fit(model := Ensemble(**SMALL["ensemble"]), data := crashes()).save_checkpoint("model.ckpt")
    (new := export(10, seed=5).drop("severity")).write_csv("new.csv")
    scored = pl.concat(L.Trainer(**QUIET).predict(model, datamodule=TableDataModule("new.csv")))
    assert np.allclose(model(new), scored.select("^p_.*$"))
    assert np.allclose(model(new), roadrisk.load("model.ckpt").predict("new.csv").select("^p_.*$"))
    assert predicted(model, crashes(seed=8))["id"].equals(predicted(model, data)["id"])
    with pytest.raises(UserError, match="no weights to go on from"):
        fit(model, crashes(seed=8))


def test_a_model_that_reads_later_frames_is_refused_before_it_trains(scenes):
    data = VideosDataModule(scenes, size=32)
    fit(Planted(data.source.frames, "honest"), data, max_epochs=1)
    with pytest.raises(UserError, match="depends on later frames"):
        fit(Planted(data.source.frames, "future"), data, max_steps=0)


def test_messages_name_the_argument_in_python_and_the_flag_on_the_command_line(refused):
    mistakes = {
        "t2i_layers 9: must be from 0 to 4.": lambda: EAR(t2i_layers=9),
        "schedule cosin: unknown. Did you mean cosine?": lambda: EAR(schedule="cosin"),
        "targte: unknown option. Did you mean target?": lambda: TableDataModule("crashes.csv", targte="x"),
        "augment flop: unknown. Did you mean flip?": lambda: VideosDataModule(".", augment=["flop"]),
        "TableDataModule is for severity models, and this one is for anticipation.": lambda: fit(EAR(), crashes()),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(UserError) as caught:
            mistake()
        assert str(caught.value) == message
    assert "--model.t2i_layers 9" in refused("train", "ear", "--model.t2i_layers=9")


ON_TWO_PROCESSES = """
import json, sys
import lightning as L, polars as pl, torch
def settings():
    return torch.backends.cudnn.allow_tf32, torch.get_num_threads(), torch.get_float32_matmul_precision()
before = settings()
from roadrisk.callbacks import PredictionsWriter
from roadrisk.datamodules import TableDataModule, VideosDataModule
from roadrisk.lightning_modules import CNNXGBoost, Ensemble, Looming

if __name__ == "__main__":
    scenes, small, quiet = json.loads(sys.argv[1])
    for model, data in (
        (Looming(**small["looming"]), VideosDataModule(scenes, size=64, window_s=1, rate=2)),
        (CNNXGBoost(**small["cnn-xgboost"]), TableDataModule("crashes.csv", target="severity")),
        (Ensemble(**small["ensemble"]), TableDataModule("crashes.csv", target="severity")),
    ):
        name = type(model).__name__
        callbacks = [PredictionsWriter(f"{name}.parquet")]
        trainer = L.Trainer(**quiet, devices=2, strategy="ddp", max_epochs=2, callbacks=callbacks)
        trainer.fit(model, datamodule=data)
        trainer.test(model, datamodule=data, verbose=False)
        trainer.save_checkpoint(f"{name}.ckpt")
    assert settings() == before
"""


def test_two_processes_fit_one_model(scenes, tiny_models, tmp_path):
    (tmp_path / "script.py").write_text(ON_TWO_PROCESSES)
    given = json.dumps([str(scenes), SMALL | tiny_models, QUIET])
    subprocess.run(
        [sys.executable, "script.py", given], env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True, timeout=300
    )
    for cls, data in ((Looming, VideosDataModule(scenes)), (CNNXGBoost, crashes()), (Ensemble, crashes())):
        alone = predicted(cls.load_from_checkpoint(f"{cls.__name__}.ckpt"), data)
        assert_frame_equal(pl.read_parquet(f"{cls.__name__}.parquet"), alone, abs_tol=1e-5)
