"""Results by weather, light and whatever else is known of the test data."""

import numpy as np
import polars as pl

from roadrisk.analysis.audit.findings import Finding, listed
from roadrisk.analysis.audit.measuring import Measured
from roadrisk.core.console import with_progress
from roadrisk.core.errors import UserError
from roadrisk.metrics.paired import LEVEL, Difference, holm

MOST_VALUES = 64
MATERIAL = 0.05  # Of AUC. With many rows, any two slices differ by something.
NOT_GIVEN = "not given"


def _values(column: pl.Series) -> list[tuple[str, pl.Series]]:
    """Each value in words, with its rows. A number with many values is cut into quarters."""
    if column.dtype.is_numeric() and column.n_unique() > MOST_VALUES / 2:
        quarter = pl.Series(np.searchsorted(np.nanquantile(column.to_numpy(), [0.25, 0.5, 0.75]), column.to_numpy()))
        parts = [(quarter == index) & column.is_not_null() for index in range(4)]
        found = [(f"{column.filter(p).min():g} to {column.filter(p).max():g}", p) for p in parts if p.any()]  # type: ignore[str-bytes-safe]
    else:
        values = column.drop_nulls().unique().to_list()
        values.sort(key=lambda v: (v.zfill(12) if v.isdigit() else v) if isinstance(v, str) else v)
        found = [(f"{v:g}" if isinstance(v, float) else str(v), column.eq_missing(v)) for v in values]
    return found + ([(NOT_GIVEN, column.is_null())] if column.has_nulls() else [])


def _against_the_others(part: Measured, parts: list[Measured]) -> Difference | None:
    """The others are each measured within themselves, since holding a strong input fixed lowers any slice's AUC."""
    others = [other for other in parts if other is not part and other.enough]
    if not (part.enough and others):
        return None
    draws = np.ma.masked_invalid([other.draws[part.key] for other in others])
    return part.less(np.ma.filled(np.ma.average(draws, 0, [other.cases[part.key] for other in others]), np.nan))


def by_slice(model: Measured, conditions: pl.DataFrame, advice: str) -> Finding:
    """`conditions` has a row for each of the model's, and `advice` says how to get some."""
    usable = [c for c in conditions if 1 < c.n_unique() <= (len(c) if c.dtype.is_numeric() else MOST_VALUES)]
    if not usable:
        raise UserError(f"nothing that is known of the test data divides it into 2 to {MOST_VALUES} parts. {advice}")
    evidence, gaps = list[dict](), dict[int, Difference]()
    for column in with_progress(usable, len(usable), "Slices"):
        parts = {value: Measured(model.table.filter(rows), model) for value, rows in _values(column)}
        for value, part in parts.items():
            if gap := _against_the_others(part, list(parts.values())):
                gaps[len(evidence)] = gap
            figures = {model.key: part.point[model.key], "interval": part.interval} | part.point
            evidence.append({"by": column.name, "value": value, **part.counts, **figures, "worse": None})
    for (index, gap), p in zip(gaps.items(), holm([gap.p for gap in gaps.values()]), strict=True):
        evidence[index]["worse"] = bool(p < LEVEL and gap.mean <= -MATERIAL)
    if worse := [f"{row['by']} is {row['value']} ({row[model.key]:.3f})" for row in evidence if row["worse"]]:
        answer = f"Yes. Its {model.key} is {model.point[model.key]:.3f} overall, and worse where {listed(worse)}."
        return Finding("problem", answer, evidence)
    if not gaps:
        return Finding("info", "The slices are too small to compare. Their figures are below.", evidence)
    answer = f"Not that this test shows. {len(gaps)} of the {len(evidence)} slices are large enough to compare."
    return Finding("clear", answer, evidence)
