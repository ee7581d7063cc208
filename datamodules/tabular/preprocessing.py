"""From typed columns to a model's training rows: scaling to [0, 1], unknown categories, screening and SMOTE.

Everything is fitted on training rows, and is plain data.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.dates import SEASONS, WEEKDAYS
from roadrisk.datamodules.tabular.records import Variable

Scaling = Literal["range", "rank"]
MISSING = "Missing"
KNOTS = 64
PRIOR_ROWS = 50  # A rare category's severity is shrunk towards the mean by this many rows.
# Among more than MANY_VALUES categories, one has a place of its own with MANY_ROWS, or with FEW_ROWS whose severity is
# SURE standard errors from the mean. The others share one.
MANY_VALUES, MANY_ROWS, FEW_ROWS, SURE = 50, 200, 10, 3
FEW_EMPTY, FEW_EMPTY_SHARE = 20, 0.02  # Below both, empty cells teach nothing, and count as unknown.

FEWEST_ROWS = 5  # Fewer are scored whatever they hold.
MOSTLY, NEARLY_ALL = 0.5, 0.9  # The second is for columns such as streets, where new values are usual.
OF_A_DATE = [*SEASONS.values(), *WEEKDAYS.values()]  # Summer is no misspelling to a model that knows only winter.

BINS = 10

NEIGHBOURS = 5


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
            text = column.cast(pl.String).fill_null(MISSING)
            scaled = text.replace_strict(self.values, self.scaled, default=self.fallback, return_dtype=pl.Float64)
            return scaled.to_numpy()
        numbers = column.cast(pl.Float64).to_numpy()
        return np.where(np.isnan(numbers), self.fallback, np.interp(numbers, self.values, self.scaled))


def _missing(column: pl.Series) -> np.ndarray:
    return (column.fill_nan(None) if column.dtype.is_float() else column).is_null().to_numpy()


def _fit_number(variable: Variable, rows: pl.DataFrame, scaling: Scaling) -> Column:
    numbers = rows[variable.name].cast(pl.Float64).drop_nulls().drop_nans().to_numpy()
    numbers = numbers if numbers.size else np.zeros(1)
    knots = np.unique(np.quantile(numbers, np.linspace(0, 1, 2 if scaling == "range" else KNOTS), method="nearest"))
    # Under `rank`, a knot lies at the middle of its share of the rows.
    ranks = np.array([(numbers < knot).mean() + (numbers <= knot).mean() for knot in knots])
    scaled = (ranks - ranks[0]) / (np.ptp(ranks) or 1)
    median = float(np.interp(np.median(numbers), knots, scaled))
    return Column(variable.name, variable.title, knots.tolist(), scaled.tolist(), False, median)


def _fit_category(variable: Variable, rows: pl.DataFrame, scaling: Scaling) -> Column:
    column, label = rows[variable.name], rows["label"]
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
    values, counts = found["value"].to_list(), found["len"].to_list()
    return Column(variable.name, variable.title, values, scaled, True, 0, counts=counts)


@dataclass
class Preprocessing:
    """Values beyond the training range are clipped, and a constant column is 0."""

    columns: list[Column]

    @classmethod
    def fit(
        cls, rows: pl.DataFrame, variables: Sequence[Variable], scaling: Scaling, keep_missing: bool = False
    ) -> "Preprocessing":
        columns = [(_fit_number if v.categories is None else _fit_category)(v, rows, scaling) for v in variables]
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


def _such_as(values: pl.Series) -> str:
    commonest = values.rename("value").value_counts().sort("count", "value", descending=[True, False])["value"]
    return ", ".join("empty" if v is None else repr(v[:40]) for v in commonest[:5]) + ", ..." * (len(commonest) > 5)


def check_unseen(columns: Sequence[Column], rows: pl.DataFrame) -> list[str]:
    """A note that names the unknown values, if there are any."""
    named, foreign = [], []
    for column in columns:
        cells = rows[column.name]
        if not len(unseen := cells.filter(column.unseen(cells)).cast(pl.String)):
            continue
        named.append(f"{column.name} in {len(unseen):,} rows ({_such_as(unseen)})")
        limit = NEARLY_ALL if len(column.values) > MANY_VALUES else MOSTLY
        if (strange := (~unseen.is_in(OF_A_DATE)).sum()) >= FEWEST_ROWS and strange > limit * cells.count():
            known = pl.Series([value for value in column.values if value != MISSING])
            foreign.append(f"\n  {named[-1]}. Training had {_such_as(known)}.")
    if foreign:
        raise UserError(
            f"The model knows few of this data's values:{''.join(foreign)}\n"
            "Spell them as in training, empty the column so that it counts as unknown, or train without it."
        )
    return [f"Categories that the model has not learnt count as unknown: {'; '.join(named)}."] if named else []


def unseen_in(columns: Sequence[Column], rows: pl.DataFrame) -> pl.Series:
    """For each row, the names of its unknown categories, or null."""
    marks = [pl.when(column.unseen(rows[column.name])).then(pl.lit(column.name)) for column in columns]
    return rows.select(pl.concat_str(marks, separator="; ", ignore_nulls=True).replace("", None)).to_series()


def screen(rows: pl.DataFrame, variables: Sequence[Variable]) -> pl.DataFrame:
    """The paper's screening: Pearson, Spearman and mutual information (nats). Categories are in their codes' order."""
    from sklearn.metrics import mutual_info_score

    label, found = rows["label"].cast(pl.Float64), []
    for variable, values in zip(variables, Preprocessing.fit(rows, variables, "range").apply(rows).T, strict=True):
        pair = pl.DataFrame({"x": values.astype(float), "y": label})
        correlations = pair.select(pl.corr("x", "y", method=m).fill_nan(None).alias(m) for m in ("pearson", "spearman"))
        if variable.categories is None and len(np.unique(values)) > BINS:
            values = np.searchsorted(np.quantile(values, np.linspace(0, 1, BINS + 1)[1:-1]), values)
        information = mutual_info_score(np.unique(values, return_inverse=True)[1], rows["label"].to_numpy())
        names = {"variable": variable.name, "title": variable.title}
        found.append(names | correlations.row(0, named=True) | {"mutual_information": float(information)})
    return pl.DataFrame(found, schema_overrides={"pearson": pl.Float64, "spearman": pl.Float64})


def strongest(screening: pl.DataFrame, by: str, count: int) -> set[str]:
    ranked = screening.sort(pl.col(by).abs(), descending=True, nulls_last=True, maintain_order=True)
    return set(ranked["variable"][:count])


def smote(x: np.ndarray, label: np.ndarray, is_category: Sequence[bool], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Fill every class up to the largest. A new row's category is one of its neighbours', never a blend."""
    from imblearn import over_sampling

    if (fewest := int(np.bincount(label).min())) < 2:
        raise UserError(f"SMOTE needs 2 training rows of each class, and one has {fewest}. Use --model.rebalance none.")
    if (missing := np.isnan(x)).any():  # A missing category is then one more, and each number gets a flag.
        flagged = missing.any(axis=0) & ~np.array(is_category)
        marked = np.hstack([np.where(missing, np.where(is_category, -1, 0.5), x), missing[:, flagged]])
        marked, label = smote(marked, label, [*is_category, *[True] * flagged.sum()], seed)
        x, flags = np.hsplit(marked, [len(is_category)])
        x[:, flagged] = np.where(flags, -1, x[:, flagged])
        return np.where(x < 0, np.nan, x), label
    options = {"k_neighbors": min(NEIGHBOURS, fewest - 1), "random_state": seed}
    if all(is_category):
        sampler = over_sampling.SMOTEN(**options)
    elif any(is_category):
        sampler = over_sampling.SMOTENC(list(is_category), **options)
    else:
        sampler = over_sampling.SMOTE(**options)
    x, label = sampler.fit_resample(x, label)
    return x.astype(np.float32), label
