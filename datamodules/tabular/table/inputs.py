"""What kind of values a column has, and the variables that it becomes.

Its numbers may be codes, or amounts with a unit and with codes for unknown.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.sheets import column_name
from roadrisk.datamodules.tabular import dates
from roadrisk.datamodules.tabular.expressions import category, number
from roadrisk.datamodules.tabular.preprocessing import FEWEST_ROWS
from roadrisk.datamodules.tabular.records import Variable
from roadrisk.datamodules.tabular.table.cells import Cells, Sheet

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

RESERVED = ("id", "group", "year", "label", "split")  # The columns of `Records`, and of the predictions.
MOSTLY = 0.9  # Of a column's cells decide its kind.
FEW_VALUES = 12
PARTS = {"date": ("season", "weekday"), "time": ("hour",), "datetime": ("season", "weekday", "hour")}
EXCEL_EPOCH = pl.date(1899, 12, 30)
SAMPLE = 200
TEXT = pl.col("text")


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


def _named(cells: Cells, *words: str) -> bool:
    return any(part.endswith(words) or part.startswith(words) for part in column_name(cells.name).split("_"))


def _order(spelling: str) -> str | None:
    return {"%d/%m": "dmy", "%m/%d": "mdy"}.get(spelling[:5])


def read_days(cells: Cells, order: str | None, flag: str | None) -> tuple[pl.Series, str | None]:
    """Each distinct cell's date, and whether days or months came first. `order` decides where both could."""
    if cells.numbers.count() and cells.numbers.drop_nulls().is_between(20_000, 80_000).all():  # A spreadsheet's days.
        return pl.select(EXCEL_EPOCH + pl.duration(days=pl.lit(cells.numbers.floor()))).to_series(), order
    text = cells.days.values.to_frame("text")
    sample = text.gather_every(max(1, len(text) // SAMPLE))
    likely = [s for s in dates.SPELLINGS if sample.select(dates.day(TEXT, s).count()).item()] or dates.SPELLINGS[:1]
    read = text.select(dates.day(TEXT, spelling).alias(spelling) for spelling in likely)
    by_order = {
        o: read.select(pl.coalesce(pl.lit(None, pl.Date), *(s for s in likely if _order(s) in (o, None)))).to_series()
        for o in ("dmy", "mdy")
    }
    days, months = by_order["dmy"], by_order["mdy"]
    if days.equals(months):
        return cells.days.spread(days), order
    if days.count() != months.count():
        order = "dmy" if days.count() > months.count() else "mdy"
    elif cells.days.values.filter(days != months).str.contains(r"^\d+\.").all():
        order = "dmy"  # Nobody writes months first with dots.
    elif order is None:
        advice = f"Add {flag} dmy or {flag} mdy" if flag else "Write its dates as 2024-12-31"
        example = cells.days.values.filter(days.ne_missing(months))[0]
        raise UserError(f"Column {cells.name}: {example} may have the day or the month first. {advice}.")
    return cells.days.spread(by_order[order]), order


def read_hours(cells: Cells, *, alone: bool) -> pl.Series:
    """A time that stands alone may also be 1730, or a spreadsheet's share of the day."""
    value = cells.numbers
    if value.count() and value.drop_nulls().is_between(20_000, 80_000).all() and not alone:
        return ((value % 1) * 24 + 1e-6).floor().cast(pl.Int16)
    if alone and (value % 1 > 0).any() and (value < 1).all():
        return (value * 24 + 1e-6).floor().cast(pl.Int16)
    whole = pl.when(alone & (value % 1 == 0) & (value >= 0) & (value <= 2400)).then(value // 100 % 24)
    return cells.parse(pl.coalesce(cells.hours, whole.cast(pl.Int16)))


def _mostly(cells: Cells, holds: pl.Series) -> bool:
    """Of the rows, or of the values and half of the rows: one mark for unknown, such as N/K, may be common."""
    needed = 0.5 if holds.sum() >= MOSTLY * int(cells.known.sum()) else MOSTLY
    return cells.count(holds) >= needed * cells.count(cells.known) > 0


def _numeric_kind(cells: Cells) -> str:
    value = cells.numbers
    if _named(cells, "date", "datum") and _mostly(cells, value.is_between(2e4, 8e4) | value.is_between(19e6, 22e6)):
        return "date"
    clock = (value % 1 == 0) & (value % 100 < 60) & (value <= 2400)
    if _named(cells, "time") and _mostly(cells, clock) and cells.count(value >= 600) > cells.filled / 2:
        return "time"
    # A few numbers beside a word, such as 1, 2 and "3 or more", are categories.
    return "number" if value.n_unique() > FEW_VALUES or value.count() == cells.known.sum() else "category"


def has_unit(cells: Cells) -> bool:
    return bool(unit := unit_of(cells)) and _mostly(cells, amounts(cells, unit).is_not_null())


def _kind(cells: Cells) -> str:
    if _mostly(cells, cells.numbers.is_not_null()):
        return _numeric_kind(cells)
    if not _mostly(cells, cells.lower.str.contains(r"\d.*\d|\d ?[ap]m")):
        return "category"
    sample = cells.values.filter(cells.known).to_frame("text").gather_every(max(1, len(cells.values) // SAMPLE))
    dated = pl.any_horizontal(dates.day(TEXT, spelling).is_not_null() for spelling in dates.SPELLINGS)
    if sample.select(dated.mean()).item() > 0.5:
        return "date"
    is_clock = cells.lower.str.contains(r"^\d\d?([:.h]\d\d)*(\.\d+)? ?([ap]\.?m\.?)?$")
    return "time" if _mostly(cells, is_clock & cells.hours.is_not_null()) else "category"


def is_dated(cells: Cells) -> bool:
    return _kind(cells) == "date"


@dataclass
class Input:
    """A column that the model reads. It is kept with the model, so a later file is read in the same way."""

    column: str
    kind: str  # number, category, date, time or datetime
    # Its variable's name, or the start of its variables' names.
    name: str
    order: str | None = None
    # Of a number: its unit, and the codes that mean unknown.
    unit: str | None = None
    unknown: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, cells: Cells, order: str | None, given: str | None) -> "Input":
        """`given` is the kind that the user chose."""
        unit = unit_of(cells) if given != "category" and has_unit(cells) else None
        kind, name = given or ("number" if unit else _kind(cells)), cells.name.lstrip("^*")
        if kind == "number" and not (given or unit) and are_codes(cells):
            kind = "category"
        unknown = unknown_codes(amounts(cells, unit), cells.counts) if kind == "number" and not given else []
        if kind == "date":
            order = read_days(cells, order, "--data.dates")[1]
            kind = "datetime" if read_hours(cells, alone=False).drop_nulls().n_unique() > 1 else kind
        name = f"{name} (column)" if name in RESERVED or not name else name
        return cls(cells.name, kind, name, order if kind.startswith("date") else None, unit, unknown)

    @property
    def names(self) -> list[str]:
        return [f"{self.name} ({part})" for part in PARTS[self.kind]] if self.kind in PARTS else [self.name]

    def read(self, cells: Cells) -> tuple[list[Variable], pl.DataFrame, str | None]:
        """Its variables, their rows, and a note on the cells that are not of its kind."""
        if self.kind == "category":
            variable = Variable(self.name, self.column, tuple(_natural(cells.words.drop_nulls().unique())))
            return [variable], cells.spread(cells.words).to_frame(self.name), None
        value, named = pl.col("value"), dict(zip(PARTS.get(self.kind, ()), self.names, strict=False))
        coded = 0
        if self.kind == "number":
            truth = pl.when(cells.lower.is_in(["true", "false"])).then(cells.lower == "true")
            numbers = amounts(cells, self.unit or unit_of(cells)).fill_null(cells.parse(truth.cast(pl.Float64)))
            parsed = pl.DataFrame({"value": numbers.replace(list(map(float, self.unknown)), None)})
            made, coded = [number(self.name, self.column, value)], cells.count(parsed["value"].ne_missing(numbers))
        elif self.kind == "time":
            parsed = pl.DataFrame({"value": read_hours(cells, alone=True)})
            made = [number(named["hour"], named["hour"], value)]
        else:
            parsed = pl.DataFrame({"value": read_days(cells, self.order, None)[0]})
            made = [
                category(named["season"], named["season"], value.dt.month(), dates.SEASONS),
                category(named["weekday"], named["weekday"], value.dt.weekday(), dates.WEEKDAYS),
            ]
            if "hour" in named:
                made.append(number(named["hour"], named["hour"], pl.lit(read_hours(cells, alone=False))))
        unread, note = parsed["value"].is_null() & cells.known, None
        if count := cells.count(unread):
            examples = ", ".join(repr(value[:40]) for value in cells.values.filter(unread)[:3])
            if count - coded >= FEWEST_ROWS and 2 * (count - coded) > cells.filled:
                kind = f"{self.kind} in {self.unit}" if self.unit else self.kind
                raise UserError(f"Column {cells.name}: must hold a {kind}, and has {count:,} cells such as {examples}.")
            what = "a code for unknown or no number" if self.kind == "number" else f"not a {self.kind}"
            note = f"{cells.name}: {count:,} cells such as {examples} are {what}, and count as missing."
        return [m.variable for m in made], parsed.select(m.expression for m in made)[cells.codes], note


def read_inputs(sheet: Sheet, inputs: Sequence[Input]) -> tuple[list[Variable], pl.DataFrame, list[str]]:
    """The variables, their rows, and notes."""
    if absent := [found.column for found in inputs if not sheet.get(found.column)]:
        raise UserError(
            f"{sheet.name}: the model needs columns that this data does not have: {', '.join(absent)}. "
            f"It has: {', '.join(sheet.columns)[:500]}."
        )
    read = [found.read(sheet.find("", found.column)) for found in inputs]
    rows = pl.DataFrame([column for _, part, _ in read for column in part])
    return [variable for some, _, _ in read for variable in some], rows, [note for _, _, note in read if note]


def _natural(values: pl.Series) -> list[str]:
    """1-9 before 10-24."""
    leading = values.str.extract(r"^(-?\d+(?:\.\d+)?)").cast(pl.Float64, strict=False)
    return pl.DataFrame({"leading": leading, "text": values}).sort("leading", "text", nulls_last=True)["text"].to_list()
