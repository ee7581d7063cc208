"""From typed columns to numbers in [0, 1]. Everything is fitted on training rows, and is plain data."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.records import Variable

Scaling = Literal["range", "rank"]
MISSING = "Missing"
KNOTS = 64
PRIOR_ROWS = 50  # A rare category's severity is shrunk towards the mean by this many rows.
# Among more than MANY_VALUES categories, one has a place of its own with MANY_ROWS, or with FEW_ROWS whose severity is
# SURE standard errors from the mean. The others share one.
MANY_VALUES, MANY_ROWS, FEW_ROWS, SURE = 50, 200, 10, 3
FEW_EMPTY, FEW_EMPTY_SHARE = 20, 0.02  # Below both, empty cells teach nothing, and count as unknown.


@dataclass
class Column:
    """A number runs through the straight lines between its knots. A category is looked up."""

    name: str
    title: str
    values: list[Any]
    scaled: list[float]
    is_category: bool
    # For a missing number, and for a category that is unknown.
    fallback: float
    # For trees: a missing value stays NaN. Only where training had some, or they would not know where to send it.
    keeps_missing: bool = False
    # Of each category in training. A run of release 0.1.0 has none, and its categories count alike.
    counts: list[int] | None = None

    def __post_init__(self) -> None:
        """An unknown category joins the rare ones where those share a place, and else lies between two places."""
        if self.is_category and len(places := Counter(self.scaled)) > 1:
            ((shared, values),) = places.most_common(1)
            self.fallback = shared if values > 1 else (len(places) // 2 - 0.5) / (len(places) - 1)

    @property
    def unknown_mark(self) -> float:
        """What `apply` gives only for an unknown category, by which a model knows to try each value. Or NaN."""
        return self.fallback if self.is_category and self.fallback not in self.scaled else math.nan

    def mixture(self) -> tuple[np.ndarray, np.ndarray]:
        """What `apply` gives for each category, and its share of the training rows."""
        counts = np.array(self.counts or [1] * len(self.values))
        return self.apply(pl.Series(self.values).replace(MISSING, None)), counts / counts.sum()

    def unseen(self, column: pl.Series) -> pl.Series:
        """The rows whose category is unknown. A column that was constant in training has none: no model reads it."""
        if self.is_category and len(self.values) > 1:
            return ~column.cast(pl.String).fill_null(MISSING).is_in(self.values)
        return pl.repeat(False, len(column), eager=True)

    def apply(self, column: pl.Series) -> np.ndarray:
        return np.where(_missing(column), np.nan, self._filled(column)) if self.keeps_missing else self._filled(column)

    def _filled(self, column: pl.Series) -> np.ndarray:
        if self.is_category:
            known = column.cast(pl.String).fill_null(MISSING)
            return known.replace_strict(
                self.values, self.scaled, default=self.fallback, return_dtype=pl.Float64
            ).to_numpy()
        numbers = column.cast(pl.Float64).to_numpy()
        return np.where(np.isnan(numbers), self.fallback, np.interp(numbers, self.values, self.scaled))


def _missing(column: pl.Series) -> np.ndarray:
    return (column.fill_nan(None) if column.dtype.is_float() else column).is_null().to_numpy()


def _fit_number(variable: Variable, column: pl.Series, scaling: Scaling) -> Column:
    numbers = column.cast(pl.Float64).drop_nulls().drop_nans().to_numpy()
    numbers = numbers if numbers.size else np.zeros(1)
    knots = np.unique(np.quantile(numbers, np.linspace(0, 1, 2 if scaling == "range" else KNOTS), method="nearest"))
    # Under `rank`, a knot lies at the middle of its share of the rows.
    ranks = np.array([(numbers < knot).mean() + (numbers <= knot).mean() for knot in knots])
    scaled = (ranks - ranks[0]) / (np.ptp(ranks) or 1)
    median = float(np.interp(np.median(numbers), knots, scaled))
    return Column(variable.name, variable.title, knots.tolist(), scaled.tolist(), False, median)


def _fit_category(variable: Variable, column: pl.Series, label: pl.Series, scaling: Scaling) -> Column:
    rows = pl.DataFrame({"value": column.cast(pl.String).fill_null(MISSING), "label": label.cast(pl.Int64)})
    if column.null_count() < min(FEW_EMPTY, FEW_EMPTY_SHARE * len(column)):
        rows = rows.filter(column.is_not_null())
    mean, deviation = rows.select(mean=pl.col("label").mean(), deviation=pl.col("label").std(ddof=0)).row(0)
    found = rows.group_by("value").agg(pl.len(), pl.col("label").sum())
    count, total, present = pl.col("len"), pl.col("label"), set(found["value"])
    values = [value for value in dict.fromkeys([*(variable.categories or ()), *sorted(present)]) if value in present]
    found = found.sort(pl.col("value").cast(pl.Enum(values))).with_row_index("level")
    if scaling == "rank" and len(found) > MANY_VALUES:
        # Hundreds of streets in the order of their few crashes would hand the model its own training labels.
        apart = (count >= FEW_ROWS) & ((total - count * mean).abs() > SURE * deviation * count.sqrt())
        found = found.with_columns(level=pl.when(apart | (count >= MANY_ROWS)).then("level").otherwise(len(found)))
        count, total = count.sum().over("level"), total.sum().over("level")
    if scaling == "rank":
        found = found.sort((total + PRIOR_ROWS * mean) / (count + PRIOR_ROWS), "level", maintain_order=True)
    places = found["level"].rle_id().to_numpy()
    scaled = np.linspace(0, 1, places[-1] + 1)[places].tolist()
    return Column(
        variable.name, variable.title, found["value"].to_list(), scaled, True, 0, counts=found["len"].to_list()
    )


@dataclass
class Preprocessing:
    """Values beyond the training range are clipped, and a constant column is 0."""

    columns: list[Column]

    @classmethod
    def fit(
        cls, rows: pl.DataFrame, variables: Sequence[Variable], scaling: Scaling, keep_missing: bool = False
    ) -> "Preprocessing":
        columns = [
            _fit_number(v, rows[v.name], scaling)
            if v.categories is None
            else _fit_category(v, rows[v.name], rows["label"], scaling)
            for v in variables
        ]
        gaps = (MISSING in c.values if c.is_category else _missing(rows[c.name]).any() for c in columns)
        return cls([replace(c, keeps_missing=keep_missing and bool(gap)) for c, gap in zip(columns, gaps, strict=True)])

    def filled(self) -> "Preprocessing":
        """The same, but never giving NaN."""
        return Preprocessing([replace(column, keeps_missing=False) for column in self.columns])

    @classmethod
    def from_plain(cls, columns: list[dict[str, Any]]) -> "Preprocessing":
        return cls([Column(**column) for column in columns])

    def plain(self) -> list[dict[str, Any]]:
        return [asdict(column) for column in self.columns]

    def apply(self, rows: pl.DataFrame) -> np.ndarray:
        """(rows, variables) in float32."""
        if absent := [column.name for column in self.columns if column.name not in rows.columns]:
            raise UserError(f"The model needs variables that this data does not have: {', '.join(absent)}.")
        return np.column_stack([column.apply(rows[column.name]) for column in self.columns]).astype(np.float32)
