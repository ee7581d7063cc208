"""Comparing the road users that are found in frames with their labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment

from roadrisk.alerts.boxes import iou
from roadrisk.alerts.data.records import Box, Example, Frame
from roadrisk.alerts.road_users import Finder
from roadrisk.core.console import with_progress

FOUND_IOU = 0.5
FOUND: dict[str, Any] = {
    "found_object": pl.String,
    "found_distance_m": pl.Float64,
    "found_lateral_m": pl.Float64,
    "found_side": pl.String,
    "found_box": pl.List(pl.Float64),
}


def match(labelled: Sequence[Box], found: Sequence[Box]) -> dict[int, int]:
    """The found box of each label that has one. A box serves one label, of any kind."""
    overlaps = np.array([[iou(a, b) for b in found] for a in labelled]).reshape(len(labelled), len(found))
    rows, columns = linear_sum_assignment(overlaps * (overlaps >= FOUND_IOU), maximize=True)
    return {int(i): int(j) for i, j in zip(rows, columns, strict=True) if overlaps[i, j] >= FOUND_IOU}


def place(finder: Finder, frames: Sequence[Frame]) -> pl.DataFrame:
    """A row per label, with nulls where it was not found."""
    labels: list[dict[str, Any]] = []
    found = []
    for frame in with_progress(frames, len(frames), "Finding road users"):
        picture = frame.load()
        users = finder.refine(picture, finder.find(picture, frame.camera))
        pairs = match([label.box for label in frame.labels], [user.box for user in users])
        for number in range(len(frame.labels)):
            labels.append(Example(frame, number).row())
            user = users[pairs[number]] if number in pairs else None
            found.append(
                (user.kind, user.distance_m, user.lateral_m, user.side, list(map(float, user.box)))
                if user
                else (None,) * len(FOUND)
            )
    return pl.DataFrame(labels).hstack(pl.DataFrame(found, FOUND, orient="row"))
