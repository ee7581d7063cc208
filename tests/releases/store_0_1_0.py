"""How the archives of 0.1.0 were made. It runs in a checkout of commit 7e44b06 only, and takes an empty folder.

They have a tiny run of each architecture, the generated data that it was trained on, and what that release's
`predict` gave for it. Large weights start as a short repeating pattern and are not trained, so that they compress.
"""

import os
import shutil
import sys
import tarfile
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
import polars as pl
import torch
from datamodules.video.simulator.dataset import write_dataset, write_video
from PIL import Image

from callbacks.history import History
from lightning_modules import checkpoints
from roadrisk.cli.main import main
from tests import tiny_models
from tests.crash_tables import export
from tests.kitti_files import write_kitti

FROZEN = ["--model.lr=0", "--trainer.max_epochs=1"]
TABLE = ["--data.root=crashes.csv", "--data.target=severity", "--model.size_curve=0"]
RAW = [*TABLE, *FROZEN, "--model.calibrate=false"]  # Calibration would flatten an untrained network's scores.
VIDEO = ["--data.root=scenes", "--data.size=64", "--data.window_s=2", "--data.rate=2", "--data.batch_size=4"]
BACKBONE = ["--model.backbone=test_resnet", "--model.pretrained=false", "--model.width=16"]
MLP = ["mlp", *TABLE, "--model.width=8", "--data.batch_size=32", "--trainer.max_epochs=6"]
RUNS = {
    "ear": ["ear", *VIDEO, *FROZEN, "--model.text_width=16"],
    "camera": ["camera", *VIDEO, *BACKBONE, *FROZEN, "--model.text_width=16"],
    "dsa-rnn": ["dsa-rnn", *VIDEO, *BACKBONE, "--trainer.max_epochs=1", "--folds=2"],
    "looming": ["looming", *VIDEO, *BACKBONE, "--trainer.max_epochs=4"],
    "mlp": [*MLP, "--model.schedule=plateau", "--model.patience=4", "--model.lr=0.1"],
    "cnn-xgboost": ["cnn-xgboost", *TABLE, "--model.n_estimators=5", "--model.dense_units=8", "--trainer.max_epochs=2"],
    "ensemble": ["ensemble", *TABLE, "--model.bags=2", "--model.n_estimators=5", "--model.width=4"],
    "xgboost": ["xgboost", *TABLE, "--model.n_estimators=5"],
    "random-forest": ["random-forest", *TABLE, "--model.n_estimators=4"],
    **{name: [name, *TABLE] for name in ("logistic", "naive-bayes", "decision-tree")},
    **{name: [name, *RAW] for name in ("cnn", "lstm", "transformer", "lstm-transformer")},
    "mobilenet-transformer": ["mobilenet-transformer", *RAW, "--model.layers=1", "--model.image_size=10"],
    "geo-context": ["geo-context", "--data.root=kitti", "--model.language_model=./smol_vlm", "--model.detector=./detr"],
}
RUNS["geo-context"] += ["--trainer.max_epochs=1", "--model.lr=0.01", "--model.rank=2"]
COMMON = ["--wandb=disabled", "--trainer.accelerator=cpu", "--trainer.precision=32-true"]
PERIOD = 251


def patterned(network):
    for weight in network.parameters():
        if weight.numel() > 2 * PERIOD:
            pattern = weight.data.flatten()[:PERIOD].clone()
            weight.data.copy_(pattern[torch.arange(weight.numel()) % PERIOD].view(weight.shape))
    return network


def interrupt(self, trainer, module, batch, index):
    if trainer.current_epoch == 2:
        raise KeyboardInterrupt


def store(folder):
    os.chdir(folder)
    export().write_csv("crashes.csv")
    export(12, seed=1).drop("severity").write_csv("new.csv")
    write_dataset(Path("scenes"), 12, seed=3)
    manifest = pl.read_csv("scenes/manifest.csv").select("video", "collision_s", group="video")
    for path in Path("scenes").iterdir():
        if path.name != "videos":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    manifest.write_csv("scenes/manifest.csv")
    for video in Path("scenes/videos").iterdir():
        with av.open(video) as file:
            frames = [frame.to_ndarray(format="rgb24", width=64, height=64) for frame in file.decode(video=0)]
        write_video(video, np.stack(frames[:: len(frames) // 12]), 2)
    write_kitti(Path("kitti"))
    for picture in Path("kitti").rglob("*.png"):
        Image.open(picture).resize((8, 5)).resize((160, 90), 0).save(picture)
    for build in (tiny_models.smol_vlm, tiny_models.detr):
        torch.manual_seed(0)
        model, processor = build()
        for part in (patterned(model), processor):
            part.save_pretrained(build.__name__)

    new = checkpoints.build
    checkpoints.build = lambda *given: new(*given) if given[3:] != (None,) else patterned(new(*given))
    for name, words in RUNS.items():
        assert main(["train", *words, *COMMON, f"--out=runs/{name}"]) == 0
        if name != "geo-context":
            video = "--data.root=scenes" in words
            given = ["scenes/videos/00000.mp4", "--preview=false"] if video else ["new.csv"]
            assert main(["predict", f"runs/{name}", *given, "--out=scratch"]) == 0
            shutil.move("scratch/scores.csv", f"runs/{name}.csv")
            shutil.rmtree("scratch")
        Path(f"runs/{name}/report.html").write_text("")  # Its presence says that the run has finished.
        if name not in ("mlp", "looming", "ensemble"):
            for last in Path(f"runs/{name}").rglob("last.ckpt"):
                last.unlink()
    History.on_train_batch_start = interrupt
    for name in ("mlp", "looming"):
        with suppress(KeyboardInterrupt):
            assert main(["train", *RUNS[name], *COMMON, f"--out=stopped/{name}"]) == 130
    for config in Path().rglob("config.yaml"):
        config.write_text(config.read_text().replace(f"{Path.cwd()}/", ""))
    pack()


def pack():
    paths = sorted(path for path in Path().rglob("*") if path.is_file())
    video = {"scenes", "kitti", "smol_vlm", "detr", "ear", "camera", "dsa-rnn", "looming", "geo-context"}
    for job in ("video", "tables"):
        with tarfile.open(f"../0.1.0-{job}.tar.xz", "w:xz", preset=9) as archive:
            for path in paths:
                if bool(video & set(path.with_suffix("").parts)) == (job == "video"):
                    archive.add(path)


if __name__ == "__main__":
    store(sys.argv[1])
