"""Every command and the Python API as a whole process, on a small input and on ten times as much.

Each stands beside the time that the same process spent on importing its libraries.
"""

import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.process import timed
from benchmarks.targets import record
from roadrisk.datamodules.video.simulator import write_dataset
from roadrisk.lightning_modules.backbones.image import DEFAULT_BACKBONE

SCENES, ROWS = 10, 2_000
OURS = ("roadrisk", "experiments", "callbacks", "lightning_modules", "datamodules")
PREDICT = "import roadrisk, sys; roadrisk.load(sys.argv[1]).predict(sys.argv[2])"
STREAM = """
import av, pathlib, roadrisk, sys
model = roadrisk.load(sys.argv[1])
for path in pathlib.Path(sys.argv[2]).glob("*.mp4"):
    with model.stream() as stream:
        for frame in av.open(path).decode(video=0):
            stream.push(frame.to_ndarray(format="rgb24"), frame.time)
"""
# Less than the model: its backbone alone, with no weights to read.
BARE_VIDEO = f"""
import av, cv2, lightning, numpy, sys, timm, torch
frames = list(av.open(sys.argv[1]).decode(video=0))[::2]
pixels = numpy.stack([cv2.resize(frame.to_ndarray(format="rgb24"), (224, 224)) for frame in frames])
with torch.inference_mode():
    timm.create_model("{DEFAULT_BACKBONE}").eval()(torch.from_numpy(pixels).permute(0, 3, 1, 2).float())
"""


def with_imports(*arguments: str | Path) -> tuple[float, float]:
    """Seconds in all, and of those the seconds in which libraries were imported."""
    started = time.perf_counter()
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if done.returncode:
        raise RuntimeError(re.sub(r"import time:.*\n", "", done.stderr))
    imports = re.findall(r"import time: +(\d+) \| +\d+ \| +(\w+)", done.stderr)
    return seconds, sum(int(microseconds) for microseconds, package in imports if package not in OURS) / 1e6


def write_table(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    speed, age, light = rng.choice([30, 50, 70], rows), rng.integers(17, 90, rows), rng.choice(["day", "night"], rows)
    harm = np.digitize(speed / 30 + age / 60 + rng.logistic(size=rows), [3, 5])
    pl.DataFrame({"id": range(rows), "speed": speed, "age": age, "light": light, "harm": harm}).write_csv(path)


def jobs(folder: Path, times: int) -> Iterator[tuple[str, list[str | Path]]]:
    scenes, table, video_run, table_run = (folder / name for name in ("scenes", "crashes.csv", "video", "table"))
    write_dataset(scenes, SCENES * times, seed=0)
    write_table(table, ROWS * times)
    clips = scenes / "videos"
    videos = [f"--data.root={scenes}", f"--data.cache_dir={folder / 'cache'}"]
    records = [f"--data.root={table}", "--data.target=harm"]
    commands: dict[str, list[str | Path]] = {
        "data, table": ["data", "table", *records],
        "data --prepare, video": [
            "data",
            "videos",
            *videos,
            "--data.motion=true",
            "--data.bilateral=false",
            "--prepare",
        ],
        "train xgboost": ["train", "xgboost", *records, "--out", table_run],
        "train looming, 2 epochs": ["train", "looming", *videos, "--trainer.max_epochs=2", "--out", video_run],
        "test, table": ["test", table_run],
        "test, video": ["test", video_run],
        "predict, table": ["predict", table_run, table],
        "predict, video": ["predict", video_run, clips],
        "calibrate": ["calibrate", video_run, clips, "--false-alarms-per-hour=300"],
        "export": ["export", video_run],
        "explain": ["explain", table_run],
        "audit, table": ["audit", table_run],
        "audit, video": ["audit", video_run],
        "score, table": ["score", table_run / "predictions.parquet"],
        "score, video": ["score", video_run / "predictions.parquet"],
        "report": ["report", table_run],
    }
    for name, words in commands.items():
        own_folder = ["--out", folder / re.sub(r"\W", "", name)] if words[0] not in ("data", "train") else []
        yield name, ["-m", "roadrisk", *words, *own_folder]  # type: ignore[list-item]
    yield "Python: predict, table", ["-c", PREDICT, table_run, table]
    yield "Python: predict, video", ["-c", PREDICT, video_run, clips]
    yield "Python: stream", ["-c", STREAM, video_run, clips]


def run(scratch: Path) -> None:
    torch_s, _ = timed("-c", "import torch")
    record("--help, over importing torch", timed("-m", "roadrisk", "--help")[0] / torch_s, at_most=0.4)
    for times in (1, 10):
        print(f"{SCENES * times} videos of 6 s, and {ROWS * times:,} records:")
        for name, arguments in jobs(scratch / str(times), times):
            seconds, imports = with_imports(*arguments)
            print(f"  {name:26}{seconds:6.1f} s {seconds / imports:5.1f}x its imports", flush=True)
            if name.startswith(("data, table", "score")) and times == 10:
                record(f"{name}, over importing torch", seconds / torch_s, at_most=1.5)
    clip = scratch / "1/scenes/videos/00000.mp4"
    ours, _ = timed("-m", "roadrisk", "predict", scratch / "1/video", clip, "--out", scratch / "one")
    bare, _ = timed("-c", BARE_VIDEO, clip)
    record("Predicting a short video, over its imports and backbone alone", ours / bare, at_most=1.5)
