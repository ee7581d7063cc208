"""Models, DataModules and Trainers that are used more than once, or saved in between."""

import lightning as L
import polars as pl
import pytest
import torch
from lightning.pytorch.callbacks import EMAWeightAveraging, ModelCheckpoint
from polars.testing import assert_frame_equal
from torch.utils.data import DataLoader, TensorDataset

from roadrisk import UserError
from roadrisk.datamodules import TableDataModule, VideosDataModule
from roadrisk.lightning_modules import MLP, CNNXGBoost, Logistic, XGBoost
from tests.crash_tables import export
from tests.lightning_modules.test_plain_trainer import QUIET, as_a_user, crashes, fit, predicted  # noqa: F401
from tests.planted_models import Planted


def reloaded(trainer, **options):
    trainer.save_checkpoint("model.ckpt")
    return type(trainer.lightning_module).load_from_checkpoint("model.ckpt", **options)


def test_loaders_that_were_made_without_the_model_are_refused():
    fit(model := MLP(), crashes(seed=1))
    (data := crashes()).setup("test")
    for call, loader in ((L.Trainer.test, data.test_dataloader()), (L.Trainer.fit, data.train_dataloader())):
        with pytest.raises(UserError, match="as datamodule="):
            call(L.Trainer(**QUIET), model, loader)


def test_a_trainer_s_earlier_datamodule_is_not_fitted_on():
    x = torch.randn(200, 2)
    loader = DataLoader(TensorDataset(x, (x[:, 0] > 0).long()), batch_size=50)
    fit(Logistic(), crashes()).fit(model := Logistic(), loader, loader)
    assert (model(x).argmax(dim=1) == (x[:, 0] > 0)).float().mean() > 0.9


def test_a_saved_model_finds_the_splits_of_its_fit_again(scenes):
    model = reloaded(fit(first := Logistic(), data := crashes(split="row")))
    assert_frame_equal(predicted(model, crashes(split="row")), predicted(first, data))
    data, again = (VideosDataModule(scenes, size=32, train_fraction=0.5) for _ in range(2))
    model = reloaded(fit(first := Planted(data.source.frames), data, max_epochs=1))
    assert_frame_equal(predicted(model, again), predicted(first, data))


def test_so_does_one_that_went_on_from_another():
    more = export(seed=1).with_columns(pl.col("crash_id") + "b")
    pl.concat([export(), more]).write_csv("both.csv")
    data, again = (TableDataModule("both.csv", target="severity") for _ in range(2))
    trainer = fit(adapted := reloaded(fit(MLP(), crashes())), data)
    model = reloaded(trainer)
    assert trainer.validate(model, again, verbose=False) == trainer.validate(adapted, data, verbose=False)
    assert_frame_equal(predicted(model, again), predicted(adapted, data))


def test_options_that_are_given_at_loading_count():
    trainer = fit(XGBoost(n_estimators=2, stop_rounds=None), data := crashes())
    assert reloaded(trainer, calibrate=False).scale == 1
    fit(model := reloaded(trainer, n_estimators=5), data)
    assert model.findings["boosting"]["rounds"] == 5
    with pytest.raises(UserError, match="Give it a data frame"):
        model(torch.full((1, model.inputs.variables), 30.0))


def test_a_finished_fit_goes_on_from_its_last_epoch_and_not_its_best():
    def make():
        return CNNXGBoost(n_estimators=2, dense_units=8, lr=0.3)

    fit(whole := make(), crashes(), max_epochs=8)
    fit(short := make(), crashes(), max_epochs=5, callbacks=[saver := ModelCheckpoint("short", save_last=True)])
    assert short.best["step"] < short.trainer.global_step
    L.Trainer(**QUIET, max_epochs=8).fit(resumed := make(), crashes(), ckpt_path=saver.last_model_path)
    torch.testing.assert_close(*(model._last or model.best["weights"] for model in (resumed, whole)), atol=0, rtol=0)


def test_a_cosine_can_be_resumed_for_longer():
    fit(MLP(), crashes(batch_size=8)).save_checkpoint("model.ckpt")
    (trainer := L.Trainer(**QUIET, max_epochs=4)).fit(MLP(), crashes(batch_size=8), ckpt_path="model.ckpt")
    assert trainer.current_epoch == 4


def test_a_fit_that_broke_off_before_its_trees_does_not_score():
    class Fail(L.Callback):
        def on_train_epoch_end(self, *_):
            raise MemoryError

    with pytest.raises(MemoryError):
        fit(model := CNNXGBoost(), data := crashes(), callbacks=[Fail()])
    with pytest.raises(UserError, match="lacks its last stage"):
        predicted(model, data)
    with pytest.raises(UserError, match="calibration"):
        fit(MLP(), data, callbacks=[EMAWeightAveraging()])


def test_keeping_the_last_epoch_needs_no_validation_of_it():
    fit(sparse := MLP(keep="last"), crashes(), max_epochs=3, check_val_every_n_epoch=2)
    fit(every := MLP(keep="last"), crashes(), max_epochs=3)
    assert_frame_equal(predicted(sparse, crashes()), predicted(every, crashes()))


def test_scoring_an_untrained_model_leaves_nothing_for_its_fit():
    L.Trainer(**QUIET).validate(model := MLP(), crashes(seed=1), verbose=False)
    fit(model, crashes(seed=2))
    fit(fresh := MLP(), crashes(seed=2))
    assert_frame_equal(predicted(model, crashes()), predicted(fresh, crashes()))


def test_looking_at_a_batch_changes_no_later_fit(scenes):
    data = VideosDataModule(scenes, size=32, pass_size=2)
    steps = fit(Planted(data.source.frames), data).global_step
    next(iter(data.train_dataloader()))
    assert fit(Planted(data.source.frames), data).global_step == steps


def test_folds_test_every_row_once():
    tested = []
    for data in crashes().folds(2):
        fit(model := CNNXGBoost(n_estimators=2), data, max_epochs=1)
        tested += predicted(model, data)["id"].to_list()
    assert len(set(tested)) == len(tested) == len(export())


@pytest.mark.parametrize(
    "words",
    ["callbacks+=LearningRateMonitor", "accumulate_grad_batches=0", "callbacks+=EarlyStopping callbacks.monitor=lost"],
)
def test_a_wrong_trainer_option_gets_a_message(words, refused):
    flags = [f"--trainer.{word}" for word in words.split()]
    assert "--trainer" in refused("train", "mlp", "--data.rows=300", "--wandb=disabled", *flags)
