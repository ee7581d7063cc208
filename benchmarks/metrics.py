"""All of metrics.json, with intervals and controls, beside a scikit-learn bootstrap of AUC and AP alone."""

import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, roc_auc_score

from callbacks.metrics.anticipation_results import score_table
from callbacks.metrics.frames import Frames
from callbacks.metrics.intervals import REPLICATES

FRAMES = 100
TIMED_REPLICATES = 5


def random_table(videos: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    names = np.repeat(np.arange(videos), FRAMES).astype(str)
    accident = np.where(np.arange(videos) % 2, rng.uniform(3, 19, videos), np.nan).repeat(FRAMES)
    columns = {
        "time_s": np.tile(np.arange(FRAMES) / 5, videos),
        "risk": rng.random(videos * FRAMES),
        "accident_s": accident,
    }
    return pl.DataFrame(dict.fromkeys(("sample", "video", "group"), names) | columns).with_columns(
        split=pl.lit("test"), threshold=0.5
    )


def run(scratch: Path) -> None:
    for videos in (100, 10_000):
        table = random_table(videos)
        started = time.perf_counter()
        score_table(table)
        ours = time.perf_counter() - started
        frames = Frames(table)
        rows = frames.timeline.imminent | frames.timeline.normal
        labels, risk = frames.timeline.imminent[rows], frames.column("risk")[rows]
        started = time.perf_counter()
        for seed in range(TIMED_REPLICATES):
            weights = np.random.default_rng(seed).poisson(1, videos)[frames.group[rows]]
            roc_auc_score(labels, risk, sample_weight=weights)
            average_precision_score(labels, risk, sample_weight=weights)
        theirs = (time.perf_counter() - started) * REPLICATES / TIMED_REPLICATES
        print(f"{len(table)} frames: {ours:.2f} s, {theirs / ours:.0f}x (from {TIMED_REPLICATES} of their draws)")
