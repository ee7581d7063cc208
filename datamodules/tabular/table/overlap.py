"""Finding a training table's records in another file, where ids may be absent or mean other crashes."""

import hashlib
import math
from collections.abc import Mapping

import numpy as np
import polars as pl

from roadrisk.datamodules.tabular.table.cells import factorise

UNNAMED = "~"  # Starts the group of a row that has no id.
# Columns of the records, for a row's own id and for what its other cells say. No variable's name starts with a space.
OWN_ID, OTHERS = " id", " others"
CRASH, RECORD = ("name", "year"), ("content", "label", "year")
_MIX = np.uint64(0x9E3779B97F4A7C15)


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


def catalogue(rows: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """What tells each row from another table's. `name` is its crash's id or else its own, and may be empty."""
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
