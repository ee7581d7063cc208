"""Runs that release 0.1.0 stored. store_0_1_0.py says how they were made."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
import torch
import yaml
from polars.testing import assert_frame_equal

import roadrisk
from roadrisk.lightning_modules import checkpoints

VIDEO = ["ear", "camera", "dsa-rnn", "looming"]
TABLE = ["mlp", "cnn-xgboost", "ensemble", "xgboost", "random-forest", "logistic", "naive-bayes", "decision-tree"]
TABLE += ["cnn", "lstm", "transformer", "lstm-transformer", "mobilenet-transformer"]
QUIET = "--wandb=disabled"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("0.1.0")
    for archive in Path(__file__).parent.glob("0.1.0-*.tar.xz"):
        shutil.unpack_archive(archive, folder, filter="data")
    return folder


@pytest.fixture(autouse=True)
def among_them(stored, monkeypatch, no_pictures):
    monkeypatch.chdir(stored)


def predictions(run, split="test"):
    return pl.read_parquet(Path(run, "predictions.parquet")).filter(split=split)


def assert_same(new, old):
    assert_frame_equal(new.select(old.columns), old, check_dtypes=False, abs_tol=1e-4, rel_tol=1e-4)


def test_every_architecture_of_that_release_is_stored():
    assert {path.name for path in Path("runs").iterdir() if path.is_dir()} == {*VIDEO, *TABLE, "geo-context"}


@pytest.mark.parametrize("name", [*VIDEO, *TABLE])
def test_a_run_scores_as_it_did(name):
    new = roadrisk.load(f"runs/{name}").predict("scenes/videos/00000.mp4" if name in VIDEO else "new.csv")
    old = pl.read_csv(f"runs/{name}.csv", schema_overrides={"id": pl.String})
    assert old["risk" if name in VIDEO else "p_fatal"].n_unique() > 1
    assert_same(new, old)


@pytest.mark.parametrize("name", ["logistic", "cnn-xgboost"])
def test_a_stored_run_scores_an_unknown_category_between_the_known(name):
    rows = pl.concat([pl.read_csv("new.csv")[0]] * 3).with_columns(belt=pl.Series(["belted", "none", "harness"]))
    *known, unknown = roadrisk.load(f"runs/{name}").predict(rows)["p_slight"]
    assert min(known) < unknown < max(known)


@pytest.mark.parametrize("name", ["looming", "dsa-rnn", "cnn-xgboost", "geo-context"])
def test_a_run_still_knows_what_it_has_seen(name, cli, tmp_path):
    cli("test", f"runs/{name}", QUIET, "--out", tmp_path)
    assert_same(predictions(tmp_path), predictions(f"runs/{name}"))


@pytest.mark.parametrize("name", ["mlp", "cnn-xgboost", "ensemble"])
def test_its_config_repeats_it(name, cli, tmp_path):
    cli("train", f"runs/{name}/config.yaml", QUIET, "--out", tmp_path)
    assert_same(predictions(tmp_path), predictions(f"runs/{name}"))


def test_a_video_run_s_config_repeats_its_options_and_splits(cli, tmp_path):
    """Its first weights were a pattern, which no config gives."""
    cli("train", "runs/looming/config.yaml", QUIET, "--out", tmp_path)
    assert_same(predictions(tmp_path), predictions("runs/looming").select("sample", "time_s", "accident_s"))
    new, old = (yaml.safe_load(Path(run, "config.yaml").read_text()) for run in (tmp_path, "runs/looming"))
    assert new["model"].items() >= old["model"].items() and new["trainer"] == old["trainer"]


@pytest.mark.parametrize("name", ["looming", "mlp"])
def test_a_stopped_run_ends_as_if_never_stopped(name, cli, tmp_path):
    cli("train", "--resume", run := shutil.copytree(f"stopped/{name}", tmp_path / "run"))
    assert_same(predictions(run), predictions(f"runs/{name}"))
    new, old = (pl.read_parquet(Path(folder, "history.parquet")) for folder in (run, f"runs/{name}"))
    assert_same(new, old.select("epoch", "train/loss", "val/loss", "train/lr"))


@pytest.mark.parametrize("name", ["mlp", "ensemble"])
def test_a_run_that_stopped_after_its_training_is_only_tested(name, cli, tmp_path):
    run = shutil.copytree(f"runs/{name}", tmp_path / "run")
    (run / "report.html").unlink()
    cli("train", "--resume", run)
    assert_same(predictions(run), predictions(f"runs/{name}"))
    new, old = (json.loads(Path(folder, "metrics.json").read_text()) for folder in (run, f"runs/{name}"))
    assert new["fitting"] == old["fitting"]


@pytest.mark.parametrize("name", ["looming", "mlp"])
def test_a_new_run_starts_from_its_weights(name, cli, scenes, tmp_path):
    still = ["--model.lr=0", "--trainer.max_epochs=1", "--data.val_fraction=0.15", "--data.test_fraction=0"]
    still += [f"--data.root={scenes}"] * (name in VIDEO)
    cli("train", f"runs/{name}/config.yaml", "--init", f"runs/{name}", *still, QUIET, "--out", tmp_path)
    new, old = (checkpoints.load(Path(run, "checkpoints/best.ckpt")) for run in (tmp_path, f"runs/{name}"))
    assert all(map(torch.equal, new.network.parameters(), old.network.parameters()))
