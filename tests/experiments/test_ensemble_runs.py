"""The ensemble through the command line."""

import json

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from roadrisk.analysis.sweeps.definition import read_sweep
from roadrisk.cli.train import configure
from roadrisk.cli.variants import resolve_variants
from roadrisk.datamodules.tabular.readers.simulated_table import RISK, SimulatedTable
from tests.experiments.test_boosting_runs import TABLE, stored, table
from tests.experiments.test_severity_runs import QUICK, metrics, predictions, stats19

pytestmark = pytest.mark.usefixtures("no_pictures")
SMALL = [*QUICK, "--model.bags=2", "--model.n_estimators=30", "--model.width=8"]


def test_it_learns_is_calibrated_predicts_and_explains(cli, tmp_path):
    rows = SimulatedTable(rows=3000).read().rows.rename({"label": "hurt"}).select(TABLE.columns)
    cli("train", "ensemble", *table(tmp_path, rows), *SMALL, "--out", run := tmp_path / "run")
    tested = predictions(run).filter(split="test").sort("id")
    assert metrics(run)["test"]["auc"] > 0.75 and "Step network" in (run / "report.html").read_text()
    assert tested["predicted"].n_unique() == 3

    cli("predict", run, tmp_path / "crashes.csv", "--out", tmp_path / "scores")
    scores = pl.read_csv(tmp_path / "scores/scores.csv", schema_overrides={"id": pl.String, "predicted": pl.String})
    assert_frame_equal(scores.join(tested, "id", "semi").sort("id"), tested.select(scores.columns), abs_tol=1e-6)
    shares = np.bincount(rows["hurt"]) / len(rows)
    assert scores.select("^p_.*$").mean().row(0) == pytest.approx(shares, abs=0.015)

    cli("explain", run, "--rows=40", "--background=8", "--out", tmp_path / "why")
    ranking = json.loads((tmp_path / "why/explanation.json").read_text())["ranking"]
    assert {row["title"] for row in ranking[:3]} < set(RISK)


def test_folds_are_tested_again_alike(cli, tmp_path):
    cli("train", "ensemble", *SMALL, "--data.rows=400", "--folds=2", "--out", run := tmp_path / "run")
    cli("test", run, "--out", tmp_path / "again", "--wandb=disabled")
    assert_frame_equal(predictions(tmp_path / "again"), predictions(run).filter(split="test"))


def test_test_rows_reach_nothing_that_is_fitted(cli, tmp_path):
    cli("train", "ensemble", *SMALL, *table(tmp_path / "a"), "--out", first := tmp_path / "first")
    tested = pl.col("id").is_in(predictions(first).filter(split="test")["id"].implode())
    changed = TABLE.with_columns(pl.when(tested).then(pl.col(n).reverse()).otherwise(n) for n in RISK)
    cli("train", "ensemble", *SMALL, *table(tmp_path / "b", changed), "--out", second := tmp_path / "second")
    assert_frame_equal(*(predictions(run).filter(split="val").select("^p_.*$") for run in (first, second)))
    assert stored(first)["roadrisk"]["fitted"] == stored(second)["roadrisk"]["fitted"]


@pytest.mark.parametrize("dataset", ["stats19", "fars"])
def test_the_extended_variables_are_its_default_but_not_among_rivals(dataset):
    def features(*flags):
        return configure(["ensemble", "--data.root=x", *flags])[0].data["features"]

    assert features(f"--dataset={dataset}") == "extended" and features("--dataset=table") is None
    assert features(f"--dataset={dataset}", "--data.features=paper") == "paper"
    for sweep, chosen in (("stats19-models", "paper"), ("fars-models", "extended")):
        flags = {"dataset": [dataset], "data.root": ["x"]} | ({} if chosen == "paper" else {"data.features": [chosen]})
        configs, _ = resolve_variants(read_sweep(sweep), flags, {})
        assert "Ensemble" in configs and {config.data["features"] for config in configs.values()} == {chosen}


def test_mistakes(refused, tmp_path):
    assert "--model.bags 50: there are only" in refused(
        "train",
        "ensemble",
        *table(tmp_path, TABLE.group_by("hurt").head(12)),
        "--model.bags=50",
        "--out",
        tmp_path / "run",
    )
    assert "unknown option" in refused("train", "ensemble", "--model.rebalance=smote")
    flags = stats19(folder := tmp_path / "stats19")
    (folder / "casualty.csv").unlink()
    assert "--data.features paper" in refused("train", "ensemble", *flags, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()
