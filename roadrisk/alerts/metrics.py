"""How well road users are found, placed and worded, from a table with a row per labelled object."""

from typing import Any

import numpy as np
import polars as pl

from roadrisk.core.arrays import Floats
from roadrisk.metrics.intervals import bootstrap
from roadrisk.metrics.layout import head, headline_split, nulls

IS_FOUND = pl.col("found_object").is_not_null()
ERROR = (pl.col("found_distance_m") / pl.col("distance_m") - 1).abs()
PLACE_MEANS = {
    "found": IS_FOUND,
    "object_right": pl.col("found_object") == pl.col("object"),
    "side_right": pl.col("found_side") == pl.col("side"),
    "side_opposite": pl.when(IS_FOUND).then(
        (pl.col("found_side") != pl.col("side")) & (pl.col("found_side") != "ahead") & (pl.col("side") != "ahead")
    ),
}
QUANTILES = {"distance_error_median": 0.5, "distance_error_p90": 0.9}
WORDING = ("passed", "loss")
GROUPS_FOR_AN_INTERVAL = 5  # Redrawing fewer gives an interval that is far too narrow.


def is_placed(rows: pl.DataFrame) -> bool:
    return "found_object" in rows.columns


def _figures(rows: pl.DataFrame, weights: Floats) -> dict[str, Floats]:
    """For each column of `weights` (rows, draws), which counts how often a draw holds each row."""
    figures = {}
    means = {name: pl.col(name) for name in WORDING if name in rows.columns} | (PLACE_MEANS if is_placed(rows) else {})
    for name, column in means.items():
        values = rows.select(column.cast(pl.Float64)).to_series().to_numpy()
        known = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            figures[name] = values[known] @ weights[known] / weights[known].sum(axis=0)
    if not is_placed(rows):
        return figures
    errors = rows.select(ERROR).to_series().to_numpy()
    known = ~np.isnan(errors)
    draws = (np.repeat(errors[known], counts) for counts in weights[known].T.astype(int))
    levels = list(QUANTILES.values())
    quantiles = np.array([np.quantile(draw, levels) if len(draw) else [np.nan] * len(levels) for draw in draws])
    return figures | dict(zip(QUANTILES, quantiles.T, strict=True))


def point(rows: pl.DataFrame) -> dict[str, float | None]:
    return nulls({name: float(values[0]) for name, values in _figures(rows, np.ones((len(rows), 1))).items()})


def _controls(rows: pl.DataFrame) -> dict[str, dict[str, float | None]]:
    """A constant finds what the detector finds, and says the commonest object and side and the median distance."""
    controls = {"stock_model": point(rows.select(pl.col(f"stock_{name}").alias(name) for name in WORDING))}
    if is_placed(rows):
        guesses = {f"found_{name}": pl.col(name).mode().sort().first() for name in ("object", "side")}
        guesses["found_distance_m"] = pl.col("distance_m").median()
        guessed = rows.with_columns(pl.when(IS_FOUND).then(guess).alias(name) for name, guess in guesses.items())
        controls["constant"] = point(guessed.drop(WORDING)) | {"found": None}
    return controls


def score_table(table: pl.DataFrame) -> dict[str, Any]:
    split = headline_split(table)
    parts = {name: rows for (name,), rows in table.group_by("split", maintain_order=True)}
    figures = {name: point(rows) for name, rows in parts.items()}
    groups, group_of = np.unique(parts[split]["group"].to_numpy(), return_inverse=True)
    intervals: dict[str, list[float] | None] = dict.fromkeys(figures[split])
    if len(groups) >= GROUPS_FOR_AN_INTERVAL:
        intervals = bootstrap(lambda weights: _figures(parts[split], weights[group_of]), len(groups))
    reasons = dict.fromkeys(WORDING, "no object is a road user")
    return head(split, figures) | {
        "intervals": intervals,
        "controls": _controls(parts[split]),
        "undefined": {
            name: {key: reasons.get(key, "no object was found") for key, value in values.items() if value is None}
            for name, values in figures.items()
        },
        "counts": {
            name: {"objects": len(rows), "frames": rows["frame"].n_unique(), "groups": rows["group"].n_unique()}
            for name, rows in parts.items()
        },
    }
