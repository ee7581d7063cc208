import json
import re
from pathlib import Path

import av
import polars as pl
import pytest
import wandb
import yaml

from roadrisk.cli.train import configure
from roadrisk.reports.clips import CURVE_PX
from tests import wandb_log

TABLE = ["train", "mlp", "--data.rows=400", "--trainer.max_epochs=2", "--model.size_curve=0"]


def test_the_offline_run_has_sections_bests_curves_a_table_and_videos(trained):
    logged, history = wandb_log.read(trained), pl.read_parquet(trained / "history.parquet")
    *epochs, report = logged.history
    assert [(row["epoch"], row["val/auc"]) for row in epochs] == history["epoch", "val/auc"].rows()
    assert {key.split("/")[0] for row in epochs for key in row if "/" in key} == {"train", "val", "speed"}
    metrics = json.loads((trained / "metrics.json").read_bytes())
    assert logged.summary["test/auc"] == metrics["test"]["auc"]
    assert logged.summary["controls/noise/auc"] == metrics["controls"]["noise"]["auc"]
    assert (logged.summary["best/val_auc"], logged.summary["best/val_loss"]) == (
        history["val/auc"].max(),
        history["val/loss"].min(),
    )
    assert logged.config["model"]["t2i_layers"] == 3 and logged.exit_code == 0
    kinds = {key.removesuffix("._type"): kind for key, kind in report.items() if key.endswith("._type")}
    assert (
        kinds.items()
        >= {
            "report/risk": "image-file",
            "report/results": "table-file",
            "report/roc_table": "table-file",
            "report/video_3": "video-file",
        }.items()
    )
    (files,) = trained.glob("wandb/offline-run-*/files")
    assert len(list(av.open(files / report["report/video_3.path"]).decode(video=0))) == 30


def test_a_video_has_the_shape_of_its_source(trained, scenes):
    source = av.open(scenes / "videos/00000.mp4").streams.video[0]
    shown = av.open(next(trained.glob("wandb/offline-run-*/files/**/*.mp4"))).streams.video[0]
    assert source.width > source.height
    assert shown.width / (shown.height - CURVE_PX) == pytest.approx(source.width / source.height, abs=0.01)


def test_the_offline_run_needs_nothing_outside_its_folder(trained):
    logged, (files,) = wandb_log.read(trained), trained.glob("wandb/offline-run-*/files")
    media = {path for key, path in logged.history[-1].items() if key.endswith(".path")}
    assert not logged.artifacts and sum(path.endswith(".table.json") for path in media) == 2
    assert media <= logged.files <= {path.relative_to(files).as_posix() for path in files.rglob("*")}
    assert not any(path.is_symlink() for path in files.rglob("*"))


def test_a_failing_dashboard_never_costs_the_run(cli, tmp_path, monkeypatch):
    start, modes = wandb.init, []

    def without_network(mode, **settings):
        modes.append(mode)
        if mode == "online":
            raise wandb.errors.CommError("no network")
        return start(mode=mode, **settings)

    def broken(*_, **__):
        raise BrokenPipeError("its service has died")

    monkeypatch.setattr(wandb, "init", without_network)
    monkeypatch.setattr(wandb.Run, "log", broken)
    cli(*TABLE, "--wandb=online", "--out", tmp_path / "a")
    assert modes == ["online", "offline"] and wandb_log.read(tmp_path / "a").summary["test/auc"] > 0
    monkeypatch.setattr(wandb, "init", broken)
    cli(*TABLE, "--out", tmp_path / "b")
    assert (tmp_path / "b/report.html").exists()


def test_the_documented_sweeps_file_drives_train():
    """With the command line that W&B's agent makes of it."""
    page = (Path(__file__).parents[2] / "docs/dashboards.md").read_text()
    sweep = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.S)[1])
    chosen = {
        name: spec["values"][-1] if "values" in spec else spec["max"] for name, spec in sweep["parameters"].items()
    }
    flags = [f"--{name}={value}" for name, value in chosen.items()]
    program, command, *words = (w for word in sweep["command"] for w in (flags if word == "${args}" else [word]))
    config, _, mode = configure(words)
    assert (program, command, mode) == ("roadrisk", "train", "online") and sweep["metric"]["name"].startswith("val/")
    assert {name: getattr(config, name.split(".")[0])[name.split(".")[1]] for name in chosen} == pytest.approx(chosen)
