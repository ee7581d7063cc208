import errno
import json
import os
import shutil
import signal
import subprocess
import sys

import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

from roadrisk.callbacks.history import History
from roadrisk.cli.main import main
from roadrisk.experiments.config import Config
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.lightning_modules import checkpoints
from tests import wandb_log
from tests.crash_tables import export

pytestmark = pytest.mark.usefixtures("undrawn")
MLP = [
    "train",
    "mlp",
    "--data.rows=600",
    "--data.batch_size=64",
    "--trainer.max_epochs=9",
    "--model.size_curve=0",
    "--wandb=disabled",
]
# The real command, which sends itself a signal in the middle of its third epoch.
SIGNALLED = """
import os, sys
from roadrisk.callbacks.history import History
from roadrisk.cli.main import main
def on_train_batch_start(self, trainer, module, batch, index):
    if (trainer.current_epoch, index) == (2, 1):
        os.kill(os.getpid(), int(sys.argv[1]))
History.on_train_batch_start = on_train_batch_start
sys.exit(main(sys.argv[2:]))
"""


def assert_same(run, other):
    for path in sorted(other.rglob("*.ckpt")):
        ours, theirs = (checkpoints.read(folder / path.relative_to(other)) for folder in (run, other))
        torch.testing.assert_close(ours["state_dict"], theirs["state_dict"], atol=0, rtol=0)
        assert ours["roadrisk"] == theirs["roadrisk"]
    for name in ("predictions.parquet", "history.parquet"):
        assert_frame_equal(*(pl.read_parquet(f / name).drop("^speed/.*$") for f in (run, other)), check_exact=True)
    ours, theirs = (json.loads((folder / "metrics.json").read_bytes()) for folder in (run, other))
    assert (ours["test"], ours.get("fitting")) == (theirs["test"], theirs.get("fitting"))


def stop(words, fold, epoch):
    """Run the command until Ctrl-C in that epoch, counted from 1."""

    def interrupt(self, trainer, module, batch, index):
        if (self.fold, trainer.current_epoch + 1, index) == (fold, epoch, 1):
            raise KeyboardInterrupt

    handler = signal.getsignal(signal.SIGINT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(History, "on_train_batch_start", interrupt)
        assert main([str(word) for word in words]) == 130
    signal.signal(signal.SIGINT, handler)


@pytest.mark.parametrize(
    "flags",
    [
        ["--model.schedule=plateau", "--model.patience=4", "--model.lr=0.2", "--model.keep=best"],
        ["--model.schedule=step"],
        ["--model.schedule=warmup", "--trainer.max_steps=40"],
        ["--model.schedule=cosine", "--folds=2", "--trainer.check_val_every_n_epoch=3"],
    ],
    ids=str,
)
def test_a_run_that_is_stopped_twice_and_moved_ends_as_one_left_alone(flags, cli, tmp_path):
    cli(*MLP, *flags, "--out", tmp_path / "alone")
    stop([*MLP, *flags, "--out", tmp_path / "run"], 1, 3)
    stop(["train", "--resume", tmp_path / "run"], 1 + ("--folds=2" in flags), 5)
    cli("train", "--resume", moved := (tmp_path / "run").rename(tmp_path / "moved"))
    assert_same(moved, tmp_path / "alone")


def test_finished_stages_are_kept(cli, tmp_path, capsys):
    words = ["train", "cnn-xgboost", *MLP[2:], "--trainer.max_epochs=2", "--folds=2", "--model.n_estimators=5"]
    cli(*words, "--out", tmp_path / "alone")
    stop([*words, "--out", tmp_path / "run"], 2, 2)
    first = (tmp_path / "run/checkpoints/fold-1/best.ckpt").stat().st_mtime_ns
    cli("train", "--resume", tmp_path / "run")
    assert (tmp_path / "run/checkpoints/fold-1/best.ckpt").stat().st_mtime_ns == first
    assert_same(tmp_path / "run", tmp_path / "alone")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_a_killed_video_run_goes_on_in_the_same_dashboard(number, status, camera_run, cli, tmp_path):
    words = [str(int(number)), "train", camera_run / "config.yaml", "--out", tmp_path]
    threads = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    threads.pop("WANDB_SERVICE", None)  # This process's own would outlive the killed run, and keep its id in use.
    assert subprocess.run([sys.executable, "-c", SIGNALLED, *words], env=threads, timeout=300).returncode == status
    (earlier,) = tmp_path.glob("wandb/offline-run-*")
    cli("train", "--resume", tmp_path)
    assert_same(tmp_path, camera_run)
    logged = wandb_log.read(tmp_path)
    assert earlier.name.endswith(logged.run.run_id) and [row.get("epoch") for row in logged.history] == [
        1,
        2,
        3,
        4,
        None,
    ]


def test_a_full_disk_leaves_the_last_whole_checkpoint(cli, refused, tmp_path, monkeypatch):
    cli(*MLP, "--out", tmp_path / "alone")
    writes = iter(range(100))

    def fsync(descriptor):
        if next(writes) >= 5:
            os.ftruncate(descriptor, 100)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        message = refused(*MLP, "--out", tmp_path / "run")
    assert "No space left" in message and "--resume" in message
    assert sorted(path.name for path in (tmp_path / "run/checkpoints").iterdir()) == ["best.ckpt", "last.ckpt"]
    cli("train", "--resume", tmp_path / "run")
    assert_same(tmp_path / "run", tmp_path / "alone")


def test_what_cannot_be_resumed(cli, refused, tmp_path):
    stop([*MLP, "--out", run := tmp_path / "run"], 1, 3)
    assert "--resume" in refused(*MLP, "--out", run)
    assert "only --wandb" in refused("train", "--resume", run, "--seed=1")
    assert "only --wandb" in refused("train", "mlp", "--resume", run)
    assert "not a run" in refused("train", "--resume", tmp_path)
    with RunFolder(run).claimed(Config("", "", ""), resume=True):
        assert "another command" in refused("train", "--resume", run)
    text = (run / "config.yaml").read_text()
    (run / "config.yaml").write_text(text.replace("rows: 600", "rows: 700"))
    assert "has changed" in refused("train", "--resume", run)
    (run / "config.yaml").write_text(text)
    cli("train", "--resume", run)
    written = (run / "metrics.json").stat().st_mtime_ns
    cli("train", "--resume", run)
    assert (run / "metrics.json").stat().st_mtime_ns == written


@pytest.mark.parametrize("job", ["table", "video"])
def test_data_may_move_but_its_labels_may_not_change(job, cli, refused, scenes, tmp_path, small_flags):
    if job == "table":
        (root := tmp_path / "data").mkdir()
        export().write_csv(root / (name := "crashes.csv"))
        words, edit = ["mlp", "--data.target=severity", *MLP[3:]], pl.col("severity").reverse()
    else:
        root, name, edit = shutil.copytree(scenes, tmp_path / "data"), "manifest.csv", pl.col("collision_s") + 0.1
        words = ["looming", *small_flags["looming"], "--data.rate=2", "--trainer.max_epochs=3"]
    stop(["train", *words, "--data.root", root, "--out", run := tmp_path / "run"], 1, 2)
    moved = root.rename(tmp_path / "moved")
    (rows := pl.read_csv(moved / name)).with_columns(edit).write_csv(moved / name)
    assert "labels" in refused("train", "--resume", run, "--data.root", moved)
    rows.write_csv(moved / name)
    cli("train", "--resume", run, "--data.root", moved)
    assert RunFolder(run).config()["data"]["root"] == str(moved) and len(pl.read_parquet(run / "history.parquet")) > 2
