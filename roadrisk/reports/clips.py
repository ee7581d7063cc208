"""Short videos for the dashboard: a sample's cached frames, above a bar that shows its risk."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.encoding import Encoder
from roadrisk.reports.anticipation_figures import chosen_samples

CLIPS, MOST_FRAMES, BAR_PX = 3, 100, 16
CALM, ALARM, MARK = (31, 95, 191), (198, 40, 40), (255, 255, 255)


def _write(rows: pl.DataFrame, video: Video, path: Path) -> None:
    with Encoder(path, video.entries["frames"].spec.rate, {"preset": "veryfast"}) as encoder:
        for time_s, risk, threshold in rows["time_s", "risk", "threshold"].iter_rows():
            frame = video.frame_at(time_s)
            bar, width = np.zeros((BAR_PX, *frame.shape[1:]), np.uint8), frame.shape[1]
            bar[:, : round(risk * width)] = ALARM if risk >= threshold else CALM
            bar[:, round(threshold * (width - 1))] = MARK
            encoder.write(np.vstack([frame, bar]))


def clips(table: pl.DataFrame, videos: Mapping[str, Video]) -> dict[str, Callable[[Path], None]]:
    """Of a long sample, the part that leads up to its first accident."""
    writers: dict[str, Callable[[Path], None]] = {}
    for name in chosen_samples(table, CLIPS):
        rows = table.filter(sample=name).sort("time_s")
        rows = rows.filter((pl.col("time_s") <= pl.col("accident_s").min() + 2).fill_null(True)).tail(MOST_FRAMES)
        writers[name] = partial(_write, rows, videos[rows["video"][0]])
    return writers
