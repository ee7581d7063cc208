"""What a run of the Geo-Context alerts adds to the fold loop: the places that its detector finds, and its report."""

from typing import Any

import polars as pl

from roadrisk.alerts import report
from roadrisk.alerts.metrics import score_table
from roadrisk.alerts.placing import FOUND, place
from roadrisk.alerts.road_users import Finder
from roadrisk.experiments.outcome import Outcome
from roadrisk.experiments.task import Task
from roadrisk.reports import plotting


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
