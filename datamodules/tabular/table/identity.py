"""Which columns name a record, its crash and its year, and which rows of another file are a training table's.

That file's ids may be absent, or mean other crashes.
"""

import hashlib
import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.sheets import column_name, key
from roadrisk.datamodules.tabular.records import Records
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

UNNAMED = "~"  # Starts the group of a row that has no id.
# Columns of the records, for a row's own id and for what its other cells say. No variable's name starts with a space.
OWN_ID, OTHERS = " id", " others"
CRASH, RECORD = ("name", "year"), ("content", "label", "year")
_MIX = np.uint64(0x9E3779B97F4A7C15)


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
    if not parts:
        return pl.Series([None] * sheet.rows, dtype=pl.String)
    return pl.select(pl.concat_str(parts, separator=":")).to_series()


def year_column(sheet: Sheet, dated: Sequence[str]) -> Cells | None:
    """The crash's date or year, and not a vehicle's or a birth's."""
    named = (cells for cells in sheet.columns.values() if re.search(r"year|^yr|yr$|jahr", key(cells.name)))
    years = [cells for cells in named if cells.numbers.is_between(1900, 2200).any()]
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


def _hashes(column: pl.Series) -> np.ndarray:
    """Polars' own hash changes between its versions, and these are stored."""
    if column.dtype.is_numeric():  # To as many digits as any program saves.
        numbers = column.cast(pl.Float64).round_sig_figs(6).fill_null(math.inf) + 0.0
        return numbers.cast(pl.Float32).to_numpy().view(np.uint32).astype(np.uint64)
    distinct, codes = factorise(column.cast(pl.String).fill_null(""))
    digests = b"".join(hashlib.blake2b(value.encode(), digest_size=8).digest() for value in distinct)
    return np.frombuffer(digests, "<u8")[codes]


def contents(rows: pl.DataFrame) -> pl.Series:
    """A number for what each row says, which re-saving the file does not change."""
    mixed = np.zeros(len(rows), np.uint64)
    for column in rows.iter_columns():
        mixed = (mixed ^ _hashes(column)) * _MIX
        mixed ^= mixed >> np.uint64(29)
    return pl.Series("content", mixed >> np.uint64(16)).cast(pl.String)


def catalogue(records: Records) -> pl.DataFrame:
    """What tells each row from another table's. `name` is its crash's id or else its own, and may be empty."""
    rows, names = records.rows, [variable.name for variable in records.variables]
    name = pl.when(pl.col("group").str.starts_with(UNNAMED)).then(OWN_ID).otherwise("group")
    listed = rows.select("group", "year", "label", name=name, others=OTHERS, content=contents(rows[names]))
    return listed.cast(pl.String).fill_null("")


def to_plain(listed: pl.DataFrame) -> dict[str, str]:
    """One string a column, since a million of them would load slowly."""
    return {column.name: column.str.join("\n").item() for column in listed}


def _beyond_chance(found: int, expected: float) -> bool:
    return found > 1.2 * expected + 3 * math.sqrt(expected)


def _among(rows: pl.DataFrame, others: pl.DataFrame, *names: str) -> pl.Series:
    found = others.select(names).unique().with_columns(found=True)
    return rows.join(found, names, "left", maintain_order="left")["found"].is_not_null()


def _same_ids(new: pl.DataFrame, old: pl.DataFrame) -> bool:
    """Whether an id means the same crash in both: most rows under it say the same, or have the same rare outcome."""
    shared = new.filter(_among(new, old, *CRASH))
    rare = shared.filter(pl.col("label") != old["label"].mode().min())
    return _among(shared, old, *CRASH, "content").sum() > 0.8 * len(shared) or (
        len(rare) >= 10 and _among(rare, old, *CRASH, "label").sum() > 0.95 * len(rare)
    )


def _by_id(new: pl.DataFrame, old: pl.DataFrame, *, crashes: bool) -> tuple[pl.Series, pl.Series]:
    """The new rows that are old ones by their ids, and the old rows that are so accounted for."""
    named = old.filter(pl.col("name") != "")
    exact = _among(new, named, "name", *RECORD)
    if len(named) and _same_ids(new, named):
        # Another occupant of a known crash is known. Another record under a record's id is new, beside the old one.
        beside = new.select(~exact & pl.lit(exact).any().over(CRASH)).to_series()
        return _among(new, named, *CRASH) & (crashes | ~beside), _among(old, new, *CRASH)
    alike = old.group_by(RECORD).len().select((pl.col("len") * (pl.col("len") - 1.0)).sum()).item() / len(old) ** 2
    pairs = new.join(named.group_by(CRASH).len(), CRASH)["len"].sum()
    trusted = _beyond_chance(int(exact.sum()), alike * pairs)
    return exact & trusted, _among(old, new, "name", *RECORD) & trusted


def _same_records(new: pl.DataFrame, old: pl.DataFrame, names: tuple[str, ...]) -> tuple[str, ...] | None:
    """The columns in which a new row must equal an old one to be it. None where all matches may be look-alikes."""
    look_alikes = old.select((pl.col("group").n_unique().over(names) > 1).mean()).item()
    holds_all = _among(old, new, *names, "copy").sum() >= 0.99 * len(old)
    if not (holds_all or _beyond_chance(int(_among(new, old, *names).sum()), look_alikes * len(new))):
        return None
    # Where rows are seldom alike, a further copy is the same record again.
    return names if look_alikes < 0.001 else (*names, "copy")


def fitted_on(new: pl.DataFrame, plain: Mapping[str, str], seen: pl.Series, *, crashes: bool) -> pl.Series:
    """Which rows of the catalogue `new` are among the `seen` groups of the stored one.

    A row is known by its id where the ids agree, else by all its cells, and else by its inputs and outcome. Two
    crashes may say the same, so that counts only where more rows do than the old table's own look-alikes explain.
    """
    old = pl.DataFrame({name: text.split("\n") for name, text in plain.items()})
    if new["year"].eq("").all() or old["year"].eq("").all():
        new, old = (rows.with_columns(year=pl.lit("")) for rows in (new, old))
    old = old.with_columns(seen=pl.col("group").is_in(seen.implode()))
    known, accounted = _by_id(new, old, crashes=crashes)
    fitted = known & _among(new, old.filter("seen"), *CRASH)
    new, old = new.with_row_index().filter(~known), old.filter(~accounted)
    for names in ((*RECORD, "others"), RECORD):
        new, old = (rows.with_columns(copy=pl.int_range(pl.len()).over(names)) for rows in (new, old))
        if len(old) and len(new) and (key := _same_records(new, old, names)):
            fitted = fitted.scatter(new["index"].filter(_among(new, old.filter("seen"), *key)), True)
            new, old = new.filter(~_among(new, old, *key)), old.filter(~_among(old, new, *key))
    return fitted
