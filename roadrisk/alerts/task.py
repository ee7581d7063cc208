"""What a run of the Geo-Context alerts adds to the fold loop: found road users beside their labels, and its report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.optimize import linear_sum_assignment

from roadrisk.alerts import report
from roadrisk.alerts.boxes import iou
from roadrisk.alerts.data.records import Box, Example, Frame
from roadrisk.alerts.metrics import score_table
from roadrisk.alerts.pipeline import Finder
from roadrisk.core.console import with_progress
from roadrisk.experiments.outcome import Outcome
from roadrisk.experiments.task import Task
from roadrisk.reports import plotting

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
    labels, found = [], []
    for frame in with_progress(frames, len(frames), "Finding road users"):
        picture = frame.load()
        users = finder.refine(picture, finder.find(picture, frame.camera))
        pairs = match([label.box for label in frame.labels], [user.box for user in users])
        for number in range(len(frame.labels)):
            labels.append(Example(frame, number).row())
            user = users[pairs[number]] if number in pairs else None
            where = user and (user.kind, user.distance_m, user.lateral_m, user.side, list(map(float, user.box)))
            found.append(where or (None,) * len(FOUND))
    return pl.DataFrame(labels).hstack(pl.DataFrame(found, FOUND, orient="row"))


class GeoContextTask(Task):
    finder: Finder | None = None

    def check(self, model: Any, data: Any) -> None:
        """The detector is loaded now, so that a wrong name costs no training."""
        if data.source.PHOTOGRAPHS and self.finder is None:
            self.finder = Finder(model.placing, self.devices[0], "--model")

    def publish(self, outcome: Outcome) -> None:
        """An object that several folds' models worded has a row for each."""
        table = pl.concat(outcome.tables).sort(*self.model_class.KEY, "fold")
        frames = {frame.name: frame for frame in self.data.frames}
        if self.finder:
            placed, key = place(self.finder, [frames[n] for n in table["frame"].unique().sort()]), ["frame", "number"]
            table = table.join(placed.select(*key, *FOUND), on=key, maintain_order="left")
        metrics = score_table(table) | {"provenance": outcome.provenance()}
        rows = table.filter(split=metrics["split"])
        with plotting.style():
            pictures = plotting.as_png(report.draw(rows, frames, outcome.history), metrics["provenance"])
        outcome.publish(table, metrics, report.view(metrics, rows), pictures)
