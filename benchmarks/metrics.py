"""All of metrics.json, with intervals and controls, beside a scikit-learn bootstrap of AUC and AP alone.

And all of the papers' metrics, beside a loop over thresholds and clips for UString's AP and mTTA alone.
"""

import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.targets import record
from roadrisk.metrics.anticipation import Frames
from roadrisk.metrics.anticipation_results import score_table
from roadrisk.metrics.intervals import REPLICATES
from roadrisk.metrics.published import published_metrics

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


def looped(clips: np.ndarray, taus: np.ndarray, seconds: float) -> tuple[float, float]:
    """AP and mTTA by the published procedure. `taus` counts the frames before each accident, and is 0 for none."""
    windows = [clip[: tau or None] for clip, tau in zip(clips, taus, strict=True)]
    by_recall = defaultdict(list)
    for threshold in np.arange(min(window.min() for window in windows), 1, 0.001):
        flagged, waited = 0, []
        for window, tau in zip(windows, taus, strict=True):
            if len(alarms := np.flatnonzero(window >= threshold)):
                flagged += 1
                waited += [alarms[0] / tau] if tau else []
        if waited:
            by_recall[len(waited) / np.count_nonzero(taus)].append((len(waited) / flagged, 1 - np.mean(waited)))
    recall = sorted(by_recall)
    best = [np.max(by_recall[level], axis=0) for level in recall[:-1]]
    precision, early = np.array([*best, by_recall[recall[-1]][0]]).T
    return precision[0] * recall[0] + np.trapezoid(precision, recall), seconds * early.mean()


def papers(videos: int) -> None:
    table = random_table(videos)
    started = time.perf_counter()
    frames = Frames(table)
    figures = published_metrics(frames, risk := frames.column("risk"))
    ours = time.perf_counter() - started
    taus = (frames.timeline.lead_s > 0).reshape(videos, FRAMES).sum(axis=1)
    started = time.perf_counter()
    expected = looped(risk.reshape(videos, FRAMES), taus, FRAMES * frames.period_s)
    theirs = time.perf_counter() - started
    np.testing.assert_allclose([figures["ustring_ap"], figures["ustring_mtta"]], expected)
    record(f"The papers' metrics of {videos:,} clips, over the speed of their loops", theirs / ours, at_least=20)


def run(scratch: Path) -> None:
    for videos in (466, 4660):  # DAD's test split, and ten times as many.
        papers(videos)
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
    record("Metrics of a million frames with intervals, seconds", ours, at_most=10)
