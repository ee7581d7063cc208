"""Short videos for the dashboard: a sample's cached frames in their source's shape, above its risk curve."""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import polars as pl
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.decoding import Decoder, Image
from roadrisk.datamodules.video.encoding import Encoder
from roadrisk.reports.anticipation_figures import chosen_samples
from roadrisk.reports.plotting import BLUE, DARK, RED, style

CLIPS, MOST_FRAMES, SIDE_PX, CURVE_PX, DPI = 3, 100, 480, 170, 100
CALM, ALARM = (31, 95, 191), (198, 40, 40)


def _shape(video: Video) -> tuple[int, int]:
    """Width and height, both even, in the proportions that the square cached frames have lost."""
    decoder = Decoder(video.entries["frames"].source, video.entries["frames"].fps)
    frames: Any = decoder.at_rate(video.rate, None)
    with closing(frames):
        sides = np.multiply(next(frames).shape[1::-1], (decoder.pixel_aspect, 1))
    width, height = (2 * max(1, round(side / sides.max() * SIDE_PX / 2)) for side in sides)
    return width, height


def _curve(rows: pl.DataFrame) -> tuple[Image, list[list[int]]]:
    """The picture, and each row's pixel in it."""
    with style():
        canvas = FigureCanvasAgg(Figure((SIDE_PX / DPI, CURVE_PX / DPI), DPI))
        axes = canvas.figure.subplots()
        axes.plot(rows["time_s"], rows["risk"], color=BLUE, label="risk")
        axes.plot(rows["time_s"], rows["threshold"], ":", color=DARK, label="threshold")
        if accidents := rows["accident_s"].drop_nulls().unique().to_list():
            axes.vlines(accidents, 0, 1, RED, label="accident")
        axes.set(xlabel="seconds", ylabel="risk", ylim=(-0.05, 1.05))
        canvas.figure.legend(loc="outside upper center", ncols=3)
        canvas.draw()
    points = axes.transData.transform(rows["time_s", "risk"].to_numpy()) * (1, -1) + (0, CURVE_PX)
    return np.array(canvas.buffer_rgba())[..., :3], points.round().astype(int).tolist()


def _write(rows: pl.DataFrame, video: Video, path: Path) -> None:
    (curve, points), shape = _curve(rows), _shape(video)
    side = (SIDE_PX - shape[0]) // 2
    with Encoder(path, video.rate, {"preset": "veryfast"}) as encoder:
        for point, (time_s, risk, threshold) in zip(points, rows["time_s", "risk", "threshold"].rows(), strict=True):
            frame = np.pad(cv2.resize(video.frame_at(time_s), shape), ((0, 0), (side, side), (0, 0)))
            marked = cv2.circle(curve.copy(), point, 5, ALARM if risk >= threshold else CALM, -1, cv2.LINE_AA)
            encoder.write(np.vstack([frame, marked]))


def clips(table: pl.DataFrame, videos: Mapping[str, Video]) -> dict[str, Callable[[Path], None]]:
    """Of a long sample, the part that leads up to its first accident."""
    writers: dict[str, Callable[[Path], None]] = {}
    for name in chosen_samples(table, CLIPS):
        rows = table.filter(sample=name).sort("time_s")
        rows = rows.filter((pl.col("time_s") <= pl.col("accident_s").min() + 2).fill_null(True)).tail(MOST_FRAMES)
        writers[name] = partial(_write, rows, videos[rows["video"][0]])
    return writers
