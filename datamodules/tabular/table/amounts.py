"""What a column's numbers are: codes, or amounts with a unit and with codes for unknown."""

import re

import numpy as np
import polars as pl

from roadrisk.datamodules.sheets import column_name
from roadrisk.datamodules.tabular.table.cells import Cells

MOST_CODES = 30
AMOUNT_NAME = re.compile(
    r"^(n|no|nb|nr|num)_|(^|_)(number|count|cnt|total|age|speed|limit|hour|year|lane|length|width|weight|temp\w*)s?(_|$)"
)
CODE_NAME = re.compile(r"(^|_)(code|cd|type|class|band|group|category|cat)$")
UNKNOWN_CODES = (-9999, -999, -99, -9, -1, 97, 98, 99, 99.9, 888, 996, 997, 998, 999, 999.9, 9997, 9998, 9999, 99999)
APART, SPIKE = 1.4, 5
_UNIT = r"^([-+]?\d[\d.,' ]*?)( ?(?:[\p{L}°][\p{L}/°]{1,11}|[mt])| \p{L})\.?$"
# Units that convert, each as a multiple of the first of its kind.
SCALES = (
    {"m": 1, "km": 1000, "cm": 0.01, "ft": 0.3048, "mi": 1609.344, "mile": 1609.344},
    {"km/h": 1, "kmh": 1, "kph": 1, "km/hr": 1, "mph": 1.609344},
    {"kg": 1, "t": 1000, "lb": 0.45359237},
    {"year": 1, "yr": 1, "y": 1, "month": 1 / 12},
)


def _units(cells: Cells) -> pl.Series:
    """Each distinct cell's, in the singular. 5 pm and 2nd have none."""
    unit = cells.lower.str.extract(_UNIT, 2).str.strip_chars().str.replace(r"(..)s$", "$1")
    return unit.replace(["am", "pm", "st", "nd", "rd", "th"], None)


def unit_of(cells: Cells) -> str | None:
    """The unit of most rows, if several numbers have it."""
    if cells.lower.filter(cells.numbers.is_null()).str.contains(_UNIT).sum() < 2:
        return None
    units = pl.DataFrame({"unit": _units(cells), "rows": cells.counts}).drop_nulls()
    shared = units.filter(pl.len().over("unit") > 1).sort(pl.col("rows").sum().over("unit"), "unit")
    return shared["unit"][-1] if len(shared) else None


def amounts(cells: Cells, unit: str | None) -> pl.Series:
    """Each distinct cell's number in that unit. A bare number is taken to be in it."""
    if unit is None:
        return cells.numbers
    scale: dict[str, float] = next((dict(scale) for scale in SCALES if unit in scale), {unit: 1})
    factor = _units(cells).replace_strict({name: size / scale[unit] for name, size in scale.items()}, default=None)
    bare = Cells(cells.name, cells.lower.str.replace(_UNIT, "$1"), cells.codes, cells.decimal_comma)
    return (bare.numbers * factor).fill_null(cells.numbers)


def _are_counts(values: np.ndarray, rows: np.ndarray) -> bool:
    """A count runs on from 0 or 1, and after its commonest value each is much rarer than the last."""
    if len(values) < 3 or values[0] not in (0, 1) or values[2] != values[0] + 2 or rows.max() < 20:
        return False
    tail = rows[rows.argmax() :]
    if len(tail) > 4:
        return bool(((tail[1:] < 0.6 * tail[:-1]) | (tail[1:] < max(10, rows.sum() / 300))).all())
    return bool(values[0] == 0 and len(tail) > 2 and ((tail[1:] < 0.25 * tail[:-1]) | (tail[1:] < 3)).all())


def are_codes(cells: Cells) -> bool:
    """A few small whole numbers, unless the name or their spread shows an amount."""
    rows, name = cells.spread(cells.numbers).drop_nulls().to_numpy(), column_name(cells.name)
    if cells.numbers.drop_nulls().n_unique() > MOST_CODES or (rows % 1).any():
        return False
    if CODE_NAME.search(name) or AMOUNT_NAME.search(name):
        return bool(CODE_NAME.search(name))
    values, counts = np.unique(rows[~np.isin(rows, UNKNOWN_CODES)], return_counts=True)
    in_fives = (values > 0).sum() > 1 and counts[values % 5 == 0].sum() > 0.95 * counts.sum()
    if 2 * len(values) >= len(rows) or (abs(values) >= 1000).any():
        return False
    return not (in_fives or _are_counts(values, counts))


def unknown_codes(numbers: pl.Series, counts: np.ndarray) -> list[float]:
    """Such as an age of 999 or -1: beyond the other numbers, and far from them or much commoner than the nearest."""
    values, found = numbers.to_numpy(), []
    plain = ~np.isin(values, UNKNOWN_CODES) & ~np.isnan(values)
    for code in UNKNOWN_CODES if plain.any() else ():
        rows, near = counts[values == code].sum(), counts[plain & (values > code / APART) & (values < code * APART)]
        if code < 0:
            beyond = rows > 0 and values[plain].min() >= 0
        else:  # A long one counts even where this file has none, since the next may.
            nearest = counts[plain & (abs(values - code) < code / 10)].max(initial=2)
            apart = (not near.size and (rows > 0 or code > 900)) or rows > SPIKE * nearest
            beyond = apart and counts[plain & (values > code)].sum() <= 0.001 * counts.sum()
        found += [code] if beyond else []
    return found
