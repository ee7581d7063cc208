"""EAR at the paper's size and batch, BERT frozen, from the cache and through the real Trainer."""

import roadrisk.cli.quiet  # noqa: F401  # isort: skip

import time
from pathlib import Path

import torch

from benchmarks.targets import record
from roadrisk.callbacks.anticipation import AnticipationCallback
from roadrisk.callbacks.history import History
from roadrisk.datamodules.video.corpus import prepare
from roadrisk.datamodules.video.datamodule import VideoDataModule
from roadrisk.datamodules.video.readers.simulated import Simulated
from roadrisk.experiments.anticipation.training import divide_windows
from roadrisk.experiments.hardware import make_trainer
from roadrisk.lightning_modules import checkpoints

# Frames/s of the released CAP code on cores of that speed. Quoted: that code is not run here.
REFERENCE_GFLOPS = 183
RELEASED = {"training": 3.0, "scoring": 10.5}


def matmul_gflops(side: int = 2048) -> float:
    """The best of several float32 products."""
    matrix, best = torch.randn(side, side), float("inf")
    for _ in range(10):
        started = time.perf_counter()
        matrix @ matrix
        best = min(best, time.perf_counter() - started)
    return 2 * side**3 / best / 1e9


def speeds(source: Simulated, precision: str) -> dict[str, float]:
    """Training in a second epoch, when kernels are built and sentences known; scoring with its metrics."""
    videos = prepare(source, source.read(0)).videos
    options = {"max_epochs": 2, "precision": precision, "gradient_clip_val": 10, "devices": 1, "limit_val_batches": 8}
    pass_size, passes = divide_windows(source, options)
    data = VideoDataModule(source, {"train": videos, "val": videos}, 0, pass_size)
    module, history = checkpoints.build("ear", {}, source.frames), History()
    module.adapt(text=True, gaze=True)
    make_trainer(options, [AnticipationCallback(), history], accumulate_grad_batches=passes).fit(
        module, datamodule=data
    )
    scorer = make_trainer({"devices": 1}, [AnticipationCallback()])
    started = time.perf_counter()
    scorer.validate(module, datamodule=data, verbose=False)
    scoring = sum(video.count for video in videos) / (time.perf_counter() - started)
    return {"training": history.rows[-1]["speed/frames_per_s"], "scoring": scoring}


def run(scratch: Path) -> None:
    on_gpu = torch.cuda.is_available()
    source = Simulated(cache_dir=scratch, scenes=960 if on_gpu else 64)
    gflops = matmul_gflops()
    print(f"{torch.get_num_threads()} cores multiply float32 matrices at {gflops:.0f} GFLOP/s")
    default = make_trainer({}).precision
    for precision in dict.fromkeys((default, "32-true")):
        for job, speed in speeds(source, precision).items():
            scaled = speed * REFERENCE_GFLOPS / gflops
            print(f"{job}, {precision}: {speed:.0f} frames/s" + f"; {scaled:.0f} scaled" * (not on_gpu), flush=True)
            if precision == default and not on_gpu:
                record(f"EAR {job}, over the released code's quoted speed", scaled / RELEASED[job], at_least=20)
            elif precision == default and job == "training":
                record(f"EAR training on {torch.cuda.get_device_name()}, frames/s", speed, at_least=10_000)
