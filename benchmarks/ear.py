"""EAR at the paper's size and batch, BERT frozen, from the cache and through the real Trainer."""

import roadrisk.cli.quiet  # noqa: F401  # isort: skip

import time
from pathlib import Path
from typing import Any

import torch

from benchmarks.targets import record
from roadrisk.callbacks.history import History
from roadrisk.datamodules import SimulatedDataModule
from roadrisk.experiments.hardware import make_trainer
from roadrisk.lightning_modules import EAR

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


def speeds(data: Any, precision: str) -> dict[str, float]:
    """Training in a second epoch, when kernels are built and sentences known; scoring with its metrics."""
    options = {"max_epochs": 2, "precision": precision, "gradient_clip_val": 10, "devices": 1, "limit_val_batches": 8}
    module, history = EAR(), History()
    make_trainer(options, [history]).fit(module, datamodule=data)
    scorer, videos = make_trainer({"devices": 1}), data.splits["test"]
    started = time.perf_counter()
    scorer.test(module, datamodule=data, verbose=False)
    scoring = sum(video.count for video in videos) / (time.perf_counter() - started)
    return {"training": history.rows[-1]["speed/frames_per_s"], "scoring": scoring}


def run(scratch: Path) -> None:
    on_gpu = torch.cuda.is_available()
    data = SimulatedDataModule(cache_dir=scratch, scenes=1440 if on_gpu else 100, test_fraction=0.3, val_fraction=0.06)
    gflops = matmul_gflops()
    print(f"{torch.get_num_threads()} cores multiply float32 matrices at {gflops:.0f} GFLOP/s")
    default = make_trainer({}).precision
    for precision in dict.fromkeys((default, "32-true")):
        for job, speed in speeds(data, precision).items():
            scaled = speed * REFERENCE_GFLOPS / gflops
            print(f"{job}, {precision}: {speed:.0f} frames/s" + f"; {scaled:.0f} scaled" * (not on_gpu), flush=True)
            if precision == default and not on_gpu:
                record(f"EAR {job}, over the released code's quoted speed", scaled / RELEASED[job], at_least=20)
            elif precision == default and job == "training":
                record(f"EAR training on {torch.cuda.get_device_name()}, frames/s", speed, at_least=10_000)
