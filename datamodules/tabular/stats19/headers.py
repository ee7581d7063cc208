"""Knowing DfT's tables by their headers, and streaming them into checked integer codes."""

import re

import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.sheets import column_name
from roadrisk.datamodules.tabular.coded import File, integer, is_blank, text
from roadrisk.datamodules.tabular.stats19.codes import FIELDS

INVALID = -2
# A column that only that table has, in the order in which to look.
MARKS = {"casualty": "casualty_class", "vehicle": "vehicle_type", "collision": "number_of_vehicles"}
KEYS = {
    "collision": ["index"],
    "vehicle": ["index", "vehicle_reference"],
    "casualty": ["index", "vehicle_reference", "casualty_reference"],
}
_REQUIRED = {"collision": ["date", "first_road_class", "speed_limit"], "vehicle": [], "casualty": []}


def _canonical(heading: str) -> str:
    """One name for a column in all three generations."""
    if column_name(heading) == "index":  # A data frame's row numbers.
        return ""
    name = re.sub(r"^(accident|collision)_", "", column_name(heading)).replace("1st_", "first_")
    return "ref_no" if name == "reference" else name


def recognise(name: str, cells: list[str]) -> tuple[str, list[str]] | None:
    columns = [_canonical(cell) for cell in cells]
    return next(((table, columns) for table, mark in MARKS.items() if mark in columns), None)


def _code(table: str, name: str) -> pl.Expr:
    """The code, null for missing or unknown, and INVALID for what is not in DfT's list."""
    field, code = FIELDS[table][name], pl.coalesce(integer(name), pl.when(is_blank(name)).then(-1))
    meanings = {known: known for known in field.codes} | dict.fromkeys([-1, *field.unknown])
    return code.replace_strict(meanings, default=INVALID, return_dtype=pl.Int16).alias(name)


def _intact(name: str) -> pl.Expr:
    """A key's text, and null where a spreadsheet has destroyed it. Most are digits alone, and need no look."""
    digits = pl.col(name).str.contains("^[0-9]+$")
    cell = pl.when(~digits).then(text(name)).str.replace(r"\.0$", "").str.to_uppercase()
    return (
        pl.when(digits).then(name).when(cell.str.contains(r"^[^.,+]+$") & ~cell.is_in(["INF", "NA", "NAN"])).then(cell)
    )


def _keyed(file: File, rows: pl.LazyFrame) -> pl.LazyFrame:
    """With the collision's `index`, rebuilt where its parts are there."""
    if not {"year", "ref_no"} <= set(file.columns):
        return rows.with_columns(_intact("index"))
    # A spreadsheet rounds an index of digits alone. One with a letter it leaves, and may spoil the reference.
    lettered = pl.when(pl.col("index").str.contains("[A-Z]")).then("index")
    rebuilt = integer("year").cast(pl.String) + _intact("ref_no").str.zfill(9)
    return rows.with_columns(_intact("index")).with_columns(pl.coalesce(lettered, rebuilt, "index"))


def read_file(file: File, years: list[int] | None) -> pl.DataFrame:
    """The rows of those years, with every field. One that the file lacks is null."""
    if absent := [name for name in [*KEYS[file.table], *_REQUIRED[file.table]] if name not in file.columns]:
        raise UserError(
            f"{file.name}: this {file.table} table has no column for {', '.join(absent)}. Use DfT's own file."
        )
    year = integer("year") if "year" in file.columns else pl.col("index").str.head(4).cast(pl.Int16, strict=False)
    texts = ["date", "time"] if file.table == "collision" else []
    filled = text("index").fill_null("") != ""
    header = text("index").str.contains("(?i)index$")  # Of a second file, joined to the first.
    rows = _keyed(file, file.scan().filter((filled & ~header) | (~filled & integer(MARKS[file.table]).is_not_null())))
    if years:
        rows = rows.filter(year.is_in(years) | year.is_null())
    return file.collect(
        rows.select(
            "index",
            year.alias("year"),
            pl.lit("carriageway_hazards_historic" in file.columns).alias("new_codes"),
            *(text(name) if name in file.columns else pl.lit(None, pl.String).alias(name) for name in texts),
            *(
                _code(file.table, n) if n in file.columns else pl.lit(None, pl.Int16).alias(n)
                for n in FIELDS[file.table]
            ),
        )
    )


def invalid_values(file: File, name: str) -> list[str]:
    """The first cells of a column that are not among its codes."""
    cells = file.scan().filter(_code(file.table, name) == INVALID).select(text(name)).head(1000)
    return cells.collect(engine="streaming")[name].unique(maintain_order=True).to_list()
