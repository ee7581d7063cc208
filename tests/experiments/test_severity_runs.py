import json

import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

from roadrisk.cli.main import main
from roadrisk.datamodules.tabular.readers.simulated_table import RISK
from roadrisk.lightning_modules import checkpoints
from roadrisk.metrics.severity import score_table
from tests.stats19_files import tables, write

pytestmark = pytest.mark.usefixtures("undrawn")
QUICK = ["--trainer.max_epochs=1", "--trainer.limit_train_batches=2", "--trainer.accelerator=cpu", "--wandb=disabled"]
RECIPES = ["mobilenet-transformer", "mobilenet", "cnn", "lstm", "transformer", "lstm-transformer"]


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


def predictions(run):
    return pl.read_parquet(run / "predictions.parquet")


def stats19(folder, **options):
    return ["--dataset=stats19", "--data.root", write(folder, tables(count=300, **options))]


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    """MobileNetV3-Transformer, trained on the simulated table for long enough to learn its rule."""
    run = tmp_path_factory.mktemp("learnt")
    flags = ["--model.image_size=30", "--trainer.max_epochs=4", "--trainer.accelerator=cpu", f"--out={run}"]
    assert main(["train", "mobilenet-transformer", *flags]) == 0
    return run


def test_the_run_folder(learnt):
    table, result = predictions(learnt), metrics(learnt)
    assert table.columns[:8] == ["split", "id", "group", "label", "predicted", "p_slight", "p_serious", "p_fatal"]
    assert score_table(table).items() <= result.items()
    assert result["test"]["auc"] > 0.75 and result["test"]["log_loss"] < result["controls"]["class_shares"]["log_loss"]
    val = table.filter(split="val")
    assert (
        val["p_fatal"].mean() == pytest.approx((val["label"] == "fatal").mean(), abs=1e-3)
        and "fatal" in val["predicted"]
    )
    assert result["cost"]["flops_per_row"] > result["cost"]["parameters"] > 1e7
    page = (learnt / "report.html").read_text()
    assert page.count('src="data:image/png') == 3 and "SIMULATED" in page
    (log,) = learnt.glob("wandb/offline-run-*/*.wandb")
    assert all(key in log.read_bytes() for key in (b"val/auc", b"cost/ms_per_row", b"report/quality"))


@pytest.mark.parametrize(
    ("method", "name", "rows"), [("auto", "DeepSHAP", 60), ("permutation", "permutation SHAP", 30)]
)
def test_explanations_recover_the_rule_from_seed_to_seed(cli, learnt, tmp_path, method, name, rows):
    for seed in (0, 1):
        out = tmp_path / str(seed)
        output = cli(
            "explain", learnt, f"--method={method}", f"--rows={rows}", "--background=16", f"--seed={seed}", "--out", out
        )
        about, values = json.loads((out / "explanation.json").read_text()), pl.read_csv(out / "shap_values.csv")
        assert name in output and about["method"] == name and name in (out / "report.html").read_text()
        assert {row["variable"] for row in about["ranking"][:5]} == set(RISK)
        totals = values.group_by("id").agg(
            pl.col("shap_fatal").sum() + about["base"]["fatal"] - pl.col("p_fatal").first()
        )
        assert totals["shap_fatal"].abs().max() < 1e-4
        light = dict(values.filter(variable="light").group_by("value").agg(pl.col("shap_slight").mean()).iter_rows())
        assert light["Darkness, no lighting"] < 0 < light["Daylight"]
        assert set(values["id"].cast(pl.String)) <= set(predictions(learnt).filter(split="test")["id"])


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_run_on_one_generation_tests_on_another(cli, recipe, tmp_path):
    run, small = tmp_path / "run", ["--model.size_curve=0", *["--model.image_size=2"] * recipe.startswith("mobilenet")]
    cli("train", recipe, *stats19(tmp_path / "old", generation="legacy"), *QUICK, *small, "--out", run)
    cli("test", run, "--out", tmp_path / "again", "--wandb=disabled")
    assert_frame_equal(predictions(tmp_path / "again"), predictions(run).filter(split="test"))
    cli(
        "test",
        run,
        *stats19(tmp_path / "new", year=2024, generation="collision"),
        "--out",
        tmp_path / "out",
        "--wandb=disabled",
    )
    assert metrics(tmp_path / "out")["counts"]["test"]["rows"] == 200


def test_changing_test_rows_changes_nothing_that_was_fitted(cli, tmp_path):
    flags = ["cnn", *QUICK, "--model.rebalance=both", "--data.select=12", "--data.features=extended"]
    cli("train", *flags, *stats19(tmp_path / "a"), "--out", tmp_path / "first")
    tested = pl.col("accident_index").is_in(predictions(tmp_path / "first").filter(split="test")["id"].implode())
    found, changes = (
        tables(count=300),
        {"collision": {"accident_severity": 1, "light_conditions": 7}, "vehicle": {"age_of_driver": 120}},
    )
    for table, values in changes.items():
        found[table] = found[table].with_columns(
            pl.when(tested).then(v).otherwise(k).alias(k) for k, v in values.items()
        )
    cli("train", *flags, "--dataset=stats19", "--data.root", write(tmp_path / "b", found), "--out", tmp_path / "second")
    first, second = (checkpoints.read(tmp_path / run / "checkpoints/best.ckpt") for run in ("first", "second"))
    torch.testing.assert_close(first["state_dict"], second["state_dict"], atol=0, rtol=0)
    assert first["roadrisk"] == second["roadrisk"] and len(first["roadrisk"]["inputs"]["columns"]) == 12
    assert metrics(tmp_path / "first")["screening"] == metrics(tmp_path / "second")["screening"]
    assert metrics(tmp_path / "second")["counts"]["test"]["classes"]["slight"] == 0


def test_the_paper_protocol_takes_real_steps_at_600_pixels(cli, tmp_path):
    flags = [
        "--protocol=paper",
        "--data.rows=120",
        "--data.batch_size=4",
        "--data.test_fraction=0.05",
        "--data.val_fraction=0.25",
    ]
    assert "PAPER PROTOCOL" in cli("train", "mobilenet-transformer", *flags, *QUICK, "--out", tmp_path)
    checkpoint, table = checkpoints.read(tmp_path / "checkpoints/best.ckpt"), predictions(tmp_path)
    assert (checkpoint["global_step"], checkpoint["roadrisk"]["options"]["image_size"]) == (2, 600)
    assert checkpoint["roadrisk"]["fitted"].items() >= {"scale": 1, "offsets": [0], "rule": [1]}.items()
    assert metrics(tmp_path)["cost"]["flops_per_row"] > 2.5e9 and len(table) == 36


def test_folds_and_a_start_from_another_run(cli, refused, tmp_path):
    run = tmp_path / "run"
    cli("train", "cnn", *stats19(tmp_path / "a"), *QUICK, "--folds=2", "--out", run)
    assert predictions(run).filter(split="test")["id"].n_unique() == 200
    new = stats19(tmp_path / "b", year=2018)
    cli("test", run, *new, "--out", tmp_path / "mean", "--wandb=disabled")
    assert predictions(tmp_path / "mean")["fold"].null_count() == 200
    start = run / "checkpoints/fold-1/best.ckpt"
    cli("train", "cnn", *new, *QUICK, "--init", start, "--out", tmp_path / "next")
    assert (
        checkpoints.read(tmp_path / "next/checkpoints/best.ckpt")["roadrisk"]["inputs"]
        == checkpoints.read(start)["roadrisk"]["inputs"]
    )
    assert "trained with rank" in refused("train", "cnn", *new, "--init", start, "--data.scaling=range")
    assert "does not have: " in refused("test", run, "--dataset=simulated")


def test_mistakes(refused, trained, tmp_path):
    assert "no row of the class" in refused("train", "cnn", "--data.rows=10", "--out", tmp_path / "run")
    assert "--dataset stats19" in refused("train", "cnn", "--data.root", tmp_path)
    assert "data for anticipation models" in refused("train", "cnn", "--dataset=videos")
    assert "two years" in refused("train", "cnn", *stats19(tmp_path / "a"), "--data.split=year")
    assert "video model" in refused("explain", trained)
    assert not (tmp_path / "run").exists()
