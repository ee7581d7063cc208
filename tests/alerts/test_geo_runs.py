import json
import shutil

import numpy as np
import polars as pl
import pytest
import torch

from roadrisk.alerts.data.readers.kitti import Kitti
from roadrisk.alerts.data.records import Example
from roadrisk.alerts.geo_vlm.module import facts_of
from roadrisk.alerts.metrics import point
from roadrisk.alerts.options import GeoOptions
from roadrisk.alerts.pipeline import GeoContext
from roadrisk.alerts.task import match
from roadrisk.cli.main import main
from roadrisk.lightning_modules import checkpoints
from tests import tiny_models as tiny
from tests.kitti_files import write_kitti


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A folder with `kitti` and a `run` on it, and the flags of that run."""
    folder = tmp_path_factory.mktemp("geo")
    options = {"model.language_model": tiny.save(folder, tiny.smol_vlm), "model.detector": tiny.save(folder, tiny.detr)}
    options |= {"model.lr": 0.02, "trainer.max_epochs": 2, "trainer.accelerator": "cpu", "wandb": "disabled"}
    flags = [f"--{key}={value}" for key, value in options.items()]
    data = write_kitti(folder / "kitti")
    assert main(["train", "geo-context", f"--data.root={data}", *flags, f"--out={folder / 'run'}"]) == 0
    return folder, flags


def test_a_run_learns_and_reports_on_held_out_drives(work):
    run = work[0] / "run"
    metrics, table = json.loads((run / "metrics.json").read_text()), pl.read_parquet(run / "predictions.parquet")
    assert metrics["test"]["loss"] < metrics["controls"]["stock_model"]["loss"] - 0.02
    assert metrics["test"]["found"] == 0.5 and metrics["counts"]["test"] == {"objects": 4, "frames": 2, "groups": 1}
    checkpoint = torch.load(run / "checkpoints/best.ckpt", weights_only=True)
    assert all(name.startswith("network.pairs.") for name in checkpoint["state_dict"])
    assert not set(table.filter(split="test")["group"]) & set(checkpoint["roadrisk"]["seen"])
    assert "Pedestrian 6.2 m ahead on the left" in (run / "report.html").read_text()


def test_alerts_use_a_runs_adapters(work):
    folder, _ = work
    row = pl.read_parquet(folder / "run/predictions.parquet").row(0, named=True)
    frame = next(frame for frame in Kitti(folder / "kitti").read().frames if frame.name == row["frame"])
    for name, column in (("run", "loss"), ("smol_vlm", "stock_loss")):
        language = GeoContext(GeoOptions(str(folder / "detr"), None, None, str(folder / name), device="cpu")).language
        loss = language.loss([language.see(frame.load())], [facts_of(Example(frame, 0))])
        assert loss.item() == pytest.approx(row[column], abs=0.005)


def test_testing_leaves_out_seen_frames_however_they_are_grouped(work, tmp_path, cli, refused):
    run = work[0] / "run"
    cli("test", run, "--out", tmp_path / "again", "--wandb=disabled", "--trainer.accelerator=cpu")
    first, again = (pl.read_parquet(path / "predictions.parquet") for path in (run, tmp_path / "again"))
    assert again["said", "found_distance_m"].equals(first.filter(split="test")["said", "found_distance_m"])
    shutil.rmtree(write_kitti(tmp_path / "copy") / "mapping")
    assert "trained or validated on all" in refused("test", run, "--data.root", tmp_path / "copy")


def test_the_default_is_simulated_and_can_start_from_a_run(work, tmp_path, cli):
    folder, flags = work
    short = ["--data.scenes=4", "--trainer.max_epochs=1", "--init", folder / "run"]
    output = cli("train", "geo-context", *flags, *short, "--out", tmp_path / "run")
    assert "SIMULATED DATA" in output and "Objects found" not in output
    before, after = (checkpoints.read(run / "run/checkpoints/best.ckpt")["roadrisk"] for run in (folder, tmp_path))
    assert set(before["seen"]) < set(after["seen"])


def test_a_wrong_model_leaves_no_folder(work, tmp_path, refused):
    folder, flags = work
    wrong = ["--data.root", folder / "kitti", "--model.detector", tmp_path / "absent", "--out", tmp_path / "run"]
    assert "--model.detector" in refused("train", "geo-context", *flags, *wrong) and not (tmp_path / "run").exists()


def test_a_box_serves_one_label():
    assert match([(0, 0, 10, 10), (1, 0, 11, 10), (50, 0, 60, 10)], [(56, 0, 66, 10), (1, 0, 11, 10)]) == {1: 1}
    assert match([(0, 0, 10, 10)], []) == {}


def test_the_figures_by_hand():
    labelled = {"object": ["car"] * 4, "distance_m": [10.0, 20, 40, 5], "side": ["left", "ahead", "right", "left"]}
    found = {"object": ["car", "truck", "car", None], "distance_m": [11.0, 14, 40, None]}
    found |= {"side": ["right", "left", "right", None]}
    figures = point(pl.DataFrame(labelled | {f"found_{name}": column for name, column in found.items()}))
    expected = {"found": 3 / 4, "object_right": 2 / 3, "side_right": 1 / 3, "side_opposite": 1 / 3}
    expected |= {"distance_error_median": 0.1, "distance_error_p90": np.quantile([0, 0.1, 0.3], 0.9)}
    assert figures == pytest.approx(expected)
