"""Which columns name a record or its crash, and which gives its year."""

import math
import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.sheets import column_name, key
from roadrisk.datamodules.tabular.table.cells import Cells, Sheet, factorise
from roadrisk.datamodules.tabular.table.inputs import has_unit, is_dated

_NUMBER = r"(id|ids|no|nr|nbr|num|number|ref|refno|reference|index|idx|key|uuid|guid|identifier|urn)"
_CRASH = r"(crash|accident|acc|acci|collision|coll|case|incident|report|event|occurrence|unfall)"
CRASH_ID_NAME = re.compile(rf".*{_CRASH}(record|file)?({_NUMBER}){{1,2}}|{_NUMBER}(of)?{_CRASH}|stcase|crn")
CRASH_NAME = re.compile(rf"{_CRASH}(code)?|group(id)?")  # Also the name of a kind of crash, or of an age group.
ID_NAME = re.compile(
    rf"(.*_)?{_NUMBER}|(id|unnamed)_.*|(object|record|row|person|unique|[fou])_?(id|no|names?)|row|record"
)
PLAIN_ID_NAME = re.compile(rf"(police|local|record)?({_NUMBER}){{1,2}}")
NOT_THE_CRASH = re.compile(r"veh|car|model|birth|born|dob|manuf|built|regist|licen|death|updat|creat|load|export")
ROWS_PER_CRASH = 10  # On average. A column with fewer values than that is a code, whatever its name.
FEWEST = 20  # Values, below which a column's cells do not show that it is an id.
PART = r"[^:/_\-. |]+"


def names_of(cells: Cells) -> pl.Series:
    """Each row's cell as an id: as written, but 12 for a spreadsheet's 12.0."""
    return cells.spread(cells.values.str.replace(r"^(\d+)[.,]0$", "$1"))


def record_names(cells: Cells | None, numbers: np.ndarray) -> pl.Series:
    """Each row's id, or else its number."""
    counted = pl.Series(numbers).cast(pl.String)
    return names_of(cells).fill_null("row " + counted) if cells else counted


def _many(cells: Cells) -> bool:
    """Many values, and no fractions: a risk index is no id."""
    enough = cells.distinct >= max(cells.filled / ROWS_PER_CRASH, min(FEWEST, cells.filled / 3), 1)
    return enough and not (cells.numbers % 1 > 0).any()


def is_crash_id(cells: Cells) -> bool:
    if CRASH_ID_NAME.fullmatch(key(cells.name)):
        return cells.distinct >= max(min(FEWEST, cells.filled / 3), 1)
    return bool(CRASH_NAME.fullmatch(key(cells.name))) and _many(cells)


def _are_references(cells: Cells) -> bool:
    """Such as VU/10482/2019 or 2018000037. An amount seldom has eight digits, and never in every row."""
    if cells.distinct < FEWEST or not _many(cells):
        return False
    long = (cells.numbers >= 1e7).fill_null(cells.values.str.contains(r"^\S*\d{4}\S*$"))
    return cells.count(long) >= 0.99 * cells.count(cells.known) and not is_dated(cells) and not has_unit(cells)


def is_id(cells: Cells) -> bool:
    """By its name, by the look of its cells, or because it counts the rows."""
    if is_crash_id(cells) or (ID_NAME.fullmatch(column_name(cells.name)) and _many(cells)) or _are_references(cells):
        return True
    if not FEWEST <= cells.distinct == cells.numbers.count() == len(cells.codes):
        return False
    numbers = cells.numbers.to_numpy()
    return bool((numbers % 1 == 0).all() and (np.ptp(numbers) < 1.1 * len(numbers) or (np.diff(numbers) > 0).all()))


def is_free_text(cells: Cells) -> bool:
    """Of a column of words: too few rows share a value for anything to be learnt from it."""
    return cells.distinct > max(FEWEST, cells.filled / 2)


def record_id(candidates: Sequence[Cells]) -> Cells | None:
    """The one that tells most rows apart. A data frame's row numbers are the last resort."""
    return max(candidates, key=lambda cells: (not cells.name.startswith("Unnamed"), cells.distinct), default=None)


def _leading_parts(cells: Cells, count: int) -> pl.Series:
    return cells.values.str.extract(rf"^(\W*{PART}(?:[:/_\-. |]+{PART}){{0,{count - 1}}})")


def own_group(ids: Sequence[Cells], record: Cells | None) -> list[str]:
    """The crash's id as --data.group would name it, or else the record's."""
    crash = min(filter(is_crash_id, ids), key=lambda cells: cells.distinct, default=None)
    if crash is None:
        repeating = [cells for cells in ids if cells.distinct < cells.filled]
        plain = [cells for cells in repeating if PLAIN_ID_NAME.fullmatch(key(cells.name))]
        plain += filter(_are_references, repeating)
        if not plain and record and not record.numbers.count() == record.distinct == record.filled:
            return [record.name]  # Not a bare number for each row, which would mean another row in another file.
        return [cells.name for cells in plain[:1]]
    # An id that ends in a small counter, such as 2:3:1, names a vehicle or a person of the crash 2:3.
    parts = crash.values.str.count_matches(PART).drop_nulls().unique()
    if len(parts) == 1 and parts[0] > 1:
        coarser = _leading_parts(crash, parts[0] - 1).drop_nulls().n_unique()
        if crash.distinct / 4 <= coarser < crash.distinct:
            return [f"{crash.name}:{parts[0] - 1}"]
    return [crash.name]


def group_column(sheet: Sheet, name: str) -> tuple[str, int | None]:
    """`caseid:2` is the first two parts of the column caseid."""
    part = None if name in sheet.columns else re.fullmatch(r"(.+?)(?::|\[0?:)([1-9]\d?)\]?", name)
    return (part[1], int(part[2])) if part else (name, None)


def _check_rounding(sheet: Sheet, cells: Cells) -> None:
    """A spreadsheet makes 2.01701E+12 of a long id, and 2.10E+207 of 21E0206. Only the first merges many crashes."""
    rounded = cells.lower.str.contains(r"^\d[.,]\d{1,5}e\+\d+$").fill_null(False)
    rows, ids = cells.count(rounded), int(rounded.sum())
    usual = max(1, (cells.filled - rows) / max(1, cells.distinct - ids))
    if rows > cells.filled / 10 and rows > 2 * usual * ids:
        raise UserError(
            f"{sheet.name}: a spreadsheet has rounded ids in {cells.name} (as in {cells.values.filter(rounded)[0]}), "
            "so its crashes cannot be told apart. Export the column as text, or name another with --data.group."
        )


def crash_names(sheet: Sheet, group: Sequence[str]) -> pl.Series:
    """Null for a row that lacks any part."""
    parts = []
    for name, count in (group_column(sheet, name) for name in group):
        cells = sheet.find("--data.group", name)
        _check_rounding(sheet, cells)
        parts.append(cells.spread(_leading_parts(cells, count)) if count else names_of(cells))
    return (
        pl.select(pl.concat_str(parts, separator=":")).to_series()
        if parts
        else pl.Series([None] * sheet.rows, dtype=pl.String)
    )


def year_column(sheet: Sheet, dated: Sequence[str]) -> Cells | None:
    """The crash's date or year, and not a vehicle's or a birth's."""
    years = [
        cells
        for cells in sheet.columns.values()
        if re.search(r"year|^yr|yr$|jahr", key(cells.name)) and cells.numbers.is_between(1900, 2200).any()
    ]
    found = [c for c in [*(sheet.columns[name] for name in dated), *years] if not NOT_THE_CRASH.search(key(c.name))]
    return max(found, key=lambda cells: (bool(re.search(_CRASH, key(cells.name))), cells.filled), default=None)


def first_copies(columns: Sequence[Cells]) -> np.ndarray | None:
    """For each row, the first that has the same cells. None where two crashes could agree in all of them by chance."""
    rows = len(columns[0].codes)
    if rows**2 * math.prod(float(((cells.counts / rows) ** 2).sum()) for cells in columns) > 0.1:
        return None
    codes = pl.DataFrame({str(i): cells.codes for i, cells in enumerate(columns)})
    return codes.with_row_index().select(pl.col("index").first().over(codes.columns)).to_series().to_numpy()


def numbered(names: pl.Series) -> pl.Series:
    """Unique: the second A is A#2."""
    while names.n_unique() < len(names):
        codes = factorise(names)[1]
        order, copy = np.argsort(codes, kind="stable"), np.empty(len(codes), int)
        copy[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order]) + 1
        names = names.zip_with(pl.Series(copy == 1), names + "#" + pl.Series(copy).cast(pl.String))
    return names
