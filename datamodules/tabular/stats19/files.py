"""Finding DfT's tables in a folder by their headers, and streaming them into checked integer codes."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import polars as pl

from datamodules.errors import UserError
from datamodules.sheets import EMPTY, HEADER_WITHIN, SEPARATORS, column_name
from datamodules.tabular.stats19.codes import FIELDS

SUFFIXES = (".csv", ".tsv", ".txt")
MAX_UNPACKED_GB = 20
INVALID = -2
# A column that only that table has, in the order in which to look.
MARKS = {"casualty": "casualty_class", "vehicle": "vehicle_type", "collision": "number_of_vehicles"}
KEYS = {
    "collision": ["index"],
    "vehicle": ["index", "vehicle_reference"],
    "casualty": ["index", "vehicle_reference", "casualty_reference"],
}
_REQUIRED = {"collision": ["severity", "date", "first_road_class", "speed_limit"], "vehicle": [], "casualty": []}


def _canonical(heading: str) -> str:
    """One name for a column in all three generations."""
    if column_name(heading) == "index":  # A data frame's row numbers.
        return ""
    name = re.sub(r"^(accident|collision)_", "", column_name(heading)).replace("1st_", "first_")
    return "ref_no" if name == "reference" else name


@dataclass
class File:
    name: str
    path: Path
    table: str
    separator: str
    line_end: str
    header_line: int
    columns: list[str]

    def scan(self) -> pl.LazyFrame:
        """As text, under canonical names."""
        unique = [name if name and self.columns.index(name) == i else f"_{i}" for i, name in enumerate(self.columns)]
        return pl.scan_csv(
            self.path,
            has_header=False,
            skip_lines=self.header_line + 1,
            schema=dict.fromkeys(unique, pl.String),
            separator=self.separator,
            eol_char=self.line_end,
            encoding="utf8-lossy",
            glob=False,
            raise_if_empty=False,
        )


def _streams(path: Path, name: str) -> Iterator[tuple[str, IO[bytes] | gzip.GzipFile]]:
    """The text files that `path` is or holds, each open in turn."""
    lower = path.name.lower()
    if lower.removesuffix(".gz").endswith(SUFFIXES):
        with gzip.open(path) if lower.endswith(".gz") else path.open("rb") as stream:
            yield name, stream
    elif lower.endswith(".zip"):
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                if member.lower().endswith(SUFFIXES) and not member.startswith("__MACOSX"):
                    with archive.open(member) as packed:
                        yield f"{name}/{member}", packed


def _identify(name: str, path: Path, head: bytes) -> File | None:
    wide = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    line_end = "\n" if b"\n" in head else "\r"
    for number, line in enumerate(
        head.decode("utf-16" if wide else "utf-8-sig", "replace").split(line_end)[:HEADER_WITHIN]
    ):
        for separator in SEPARATORS:
            columns = [_canonical(cell) for cell in line.split(separator)]
            if len(columns) > 3 and (table := next((t for t, mark in MARKS.items() if mark in columns), None)):
                if wide:
                    raise UserError(f"{name}: saved as UTF-16, which cannot be streamed. Save it as UTF-8.")
                return File(name, path, table, separator, line_end, number, columns)
    return None


def _unpack(file: File, head: bytes, rest: IO[bytes] | gzip.GzipFile) -> None:
    with file.path.open("wb") as out:
        out.write(head)
        while chunk := rest.read(2**22):
            if out.write(chunk) and out.tell() > MAX_UNPACKED_GB * 1e9:
                raise UserError(f"{file.name}: unpacks to more than the limit of {MAX_UNPACKED_GB} GB.")


def find_files(root: Path, scratch: Path, needed: list[str]) -> tuple[dict[str, list[File]], list[str]]:
    """Each table's files, and the names of the other text files. Those that are needed are unpacked."""
    found: dict[str, list[File]] = {table: [] for table in FIELDS}
    others = []
    for path in sorted(root.rglob("*")):
        if not path.is_file() or any(part.startswith((".", "__MACOSX")) for part in path.relative_to(root).parts):
            continue
        try:
            for name, stream in _streams(path, str(path.relative_to(root))):
                if not (file := _identify(name, path, head := stream.read(2**16))):
                    others.append(name)
                    continue
                if file.table in needed and path.suffix.lower() not in SUFFIXES:
                    file.path = scratch / f"{file.table}-{len(found[file.table])}.csv"
                    _unpack(file, head, stream)
                found[file.table].append(file)
        except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError) as error:
            raise UserError(
                f"{path}: cannot be unpacked ({error}). Download it again, or unpack it yourself."
            ) from error
    return found, others


def _text(name: str) -> pl.Expr:
    return pl.col(name).str.strip_chars()


def _integer(name: str) -> pl.Expr:
    """30, 30.0 and 30,0 are 30. Anything else is null."""
    number = _text(name).str.replace(r"[.,]0*$", "")
    return number.cast(pl.Int16, strict=False)


def _code(table: str, name: str) -> pl.Expr:
    """The code, null for missing or unknown, and INVALID for what is not in DfT's list."""
    field, code = FIELDS[table][name], _integer(name)
    empty = _text(name).fill_null("").str.to_lowercase().is_in(list(EMPTY - {"none"}))
    return (
        pl.when(empty | code.is_in([-1, *field.unknown])).then(None)
        .when(code.is_in(list(field.codes))).then(code)
        .otherwise(INVALID).cast(pl.Int16).alias(name)
    )  # fmt: skip


def _index(file: File) -> pl.Expr:
    """The collision's key, rebuilt where its parts are there, and null where a spreadsheet has destroyed it."""

    def intact(name: str) -> pl.Expr:
        text = _text(name).str.replace(r"\.0$", "").str.to_uppercase()
        return pl.when(text.str.contains(r"^[^.,+]+$") & ~text.is_in(["INF", "NA", "NAN"])).then(text)

    if {"year", "ref_no"} <= set(file.columns):
        # A spreadsheet rounds an index of digits alone. One with a letter it leaves, and may spoil the reference.
        lettered = pl.when(intact("index").str.contains("[A-Z]")).then(intact("index"))
        return pl.coalesce(lettered, _integer("year").cast(pl.String) + intact("ref_no").str.zfill(9), intact("index"))
    return intact("index")


def read_file(file: File, years: list[int] | None) -> pl.DataFrame:
    """The rows of those years, with every field. One that the file lacks is null."""
    if absent := [name for name in [*KEYS[file.table], *_REQUIRED[file.table]] if name not in file.columns]:
        raise UserError(
            f"{file.name}: this {file.table} table has no column for {', '.join(absent)}. Use DfT's own file."
        )
    year = _integer("year") if "year" in file.columns else _index(file).str.head(4).cast(pl.Int16, strict=False)
    texts = ["date", "time"] if file.table == "collision" else []
    filled = _text("index").fill_null("") != ""
    header = _text("index").str.to_lowercase().str.ends_with("index")  # Of a second file, joined to the first.
    rows = file.scan().filter((filled & ~header) | (~filled & _integer(MARKS[file.table]).is_not_null()))
    if years:
        rows = rows.filter(year.is_in(years) | year.is_null())
    try:
        return rows.select(
            _index(file).alias("index"),
            year.alias("year"),
            pl.lit("carriageway_hazards_historic" in file.columns).alias("new_codes"),
            *(_text(name) if name in file.columns else pl.lit(None, pl.String).alias(name) for name in texts),
            *(
                _code(file.table, n) if n in file.columns else pl.lit(None, pl.Int16).alias(n)
                for n in FIELDS[file.table]
            ),
        ).collect(engine="streaming")
    except pl.exceptions.PolarsError as error:
        raise UserError(f"{file.name}: not a well-formed table ({str(error).splitlines()[0]}).") from error


def invalid_values(file: File, name: str) -> list[str]:
    """The first few cells of a column that are not among its codes."""
    cells = file.scan().filter(_code(file.table, name) == INVALID).select(_text(name)).head(1000)
    return cells.collect(engine="streaming")[name].unique(maintain_order=True)[:3].to_list()
