import json

import numpy as np
import polars as pl
import pytest

from roadrisk.datamodules.video.batches import ScoringSet
from roadrisk.datamodules.video.corpus import prepare
from roadrisk.datamodules.video.readers.videos import Videos
from roadrisk.lightning_modules import checkpoints
from roadrisk.lightning_modules.backbones.image import Backbone
from tests.footage import number_of, numbered, save


def test_the_report_has_maps_and_a_threshold_that_moves(camera_run):
    table = pl.read_parquet(camera_run / "predictions.parquet")
    assert 0.3 <= table["threshold"].min() < table["threshold"].max() <= 0.7
    assert table["peak_x"].is_between(0, 1).all()
    metrics = json.loads((camera_run / "metrics.json").read_bytes())
    assert metrics["fixed_thresholds"]["fixed_at_its_recall"]["recall"] == metrics["test"]["recall"]
    assert metrics["test"]["kl"] > 0
    assert "Risk maps over frames" in (camera_run / "report.html").read_text()
    lambdas = checkpoints.load(camera_run / "checkpoints/best.ckpt").network.threshold.lambdas
    assert ((lambdas - 0.1).abs() > 1e-5).all()


def test_an_ablation_with_less_data_runs_no_backbone(camera_run, small_camera, scenes, cli, tmp_path, monkeypatch):
    extract, counts = Backbone.extract, []
    monkeypatch.setattr(Backbone, "extract", lambda self, frames: counts.append(len(frames)) or extract(self, frames))
    flags = ["--model.ahf=false", "--data.train_fraction=0.5", "--data.frame_drop=0.5", "--data.test_fraction=0.35"]
    assert "50% of the test frames" in cli(
        "train", "camera", f"--data.root={scenes}", *small_camera, *flags, "--out", tmp_path
    )
    assert sum(counts) < 30, "Only the probes' few frames: one video has 30."
    whole, half = (json.loads((run / "splits.json").read_bytes())["folds"][0] for run in (camera_run, tmp_path))
    assert (half["val"], half["test"]) == (whole["val"], whole["test"])
    assert set(half["train"]) < set(whole["train"]) and len(half["train"]) == len(whole["train"]) // 2


def test_the_papers_protocol_runs_and_is_labelled(small_camera, scenes, cli, tmp_path):
    flags = ["--protocol=paper", "--trainer.max_epochs=4", "--trainer.limit_val_batches=1.0", "--out", tmp_path / "run"]
    assert "PAPER PROTOCOL" in cli("train", "camera", f"--data.root={scenes}", *small_camera, *flags)
    rates = pl.read_parquet(tmp_path / "run/history.parquet")["train/lr"].to_list()
    assert rates == pytest.approx([5e-5, 1e-4, 5.5e-5, 1e-5], rel=1e-4)  # One step per epoch.
    about = json.loads((tmp_path / "run/metrics.json").read_bytes())["provenance"]
    assert about["text_given"] and about["gaze_given"]


def test_a_dropped_frame_is_replaced_by_the_last_that_came(tmp_path):
    save(tmp_path / "a.mp4", numbered(250), 5)
    (tmp_path / "manifest.csv").write_text("video,collision_s\na.mp4,\n")
    source = Videos(root=tmp_path, size=32, bilateral=False)
    videos = prepare(source, source.read(0)).videos

    def shown(drop, seed):
        return np.array(number_of(ScoringSet(videos, source, None, drop, seed)[0].frames.numpy()))

    some, more, index = shown(0.2, 0), shown(0.5, 0), np.arange(250)
    assert (shown(0, 0) == index).all() and (shown(0.2, 0) == some).all() and (shown(0.2, 1) != some).any()
    assert ((some == index) | (some == np.roll(some, 1))).all() and (more <= some).all()
    assert np.mean(some != index) == pytest.approx(0.2, abs=0.07) and np.mean(more != index) == pytest.approx(
        0.5, abs=0.1
    )
