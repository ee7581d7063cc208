"""Alerts into the predictions table."""

from typing import Any, ClassVar

import numpy as np
import polars as pl

from roadrisk.alerts.data.records import OTHER, Example, side_of
from roadrisk.callbacks.collector import Collector
from roadrisk.core.errors import UserError


class AlertCallback(Collector):
    """A row per labelled object. One that is no road user has no alert, and nulls in those columns."""

    KEY: ClassVar = ["split", "frame", "number"]

    def collect(self, split: str, data: Any, batch: list[Example], outputs: dict[str, list[Any]]) -> None:
        if not np.isfinite(outputs["loss"]).all():
            raise UserError("The model's output is not a number. Try a lower --model.lr.")
        rows = pl.DataFrame([{"split": split} | label_row(one) for one in batch]).hstack(pl.DataFrame(outputs))
        self.parts.append(rows.with_columns(pl.when(pl.col("object") != OTHER).then(pl.col(list(outputs)))))

    def validate(self, table: pl.DataFrame, module: Any) -> dict[str, float]:
        return {"loss": table.select(pl.col("loss").mean().fill_null(np.nan)).item()}


def label_row(example: Example) -> dict[str, Any]:
    frame, label = example.frame, example.label
    place = {"distance_m": label.distance_m, "lateral_m": label.lateral_m, "side": side_of(label.lateral_m)}
    return {"frame": frame.name, "number": example.number, "group": frame.group, "object": label.kind} | place
