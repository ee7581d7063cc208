"""From a CSV, Parquet or Excel file, or a data frame, to a sheet of text."""

from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from roadrisk.core.console import in_parallel
from roadrisk.core.errors import UserError
from roadrisk.core.files import decode
from roadrisk.datamodules.archives import chunks, holds_text, streams, unpacking, visible_files
from roadrisk.datamodules.sheets import MAX_COLUMNS, WORKBOOKS, lines, naming, text_header, workbook_table
from roadrisk.datamodules.tabular.table.cells import Cells, Sheet

PARQUET = (".parquet", ".pq")
MAX_GB, MAX_CELLS = 1, 300_000_000


def find_table(root: Path) -> Path:
    """`root`, or the one table in that folder."""
    root = root.expanduser()
    if not root.exists():
        raise UserError(f"{root}: no such file.")
    if not root.is_dir():
        return root
    tables = [path for path in visible_files(root) if holds_text(path) or path.suffix.lower() in PARQUET + WORKBOOKS]
    tables = [path for path in tables if path.suffix.lower() != ".txt"] or tables  # Beside a table, that is a note.
    if len(tables) != 1:
        names = ", ".join(str(path.relative_to(root)) for path in tables[:10]) or "CSV, TSV, Parquet or xlsx"
        raise UserError(
            f"{root}: holds {len(tables)} tables ({names}). Give the file itself, or name the dataset of a "
            "publisher's files: --dataset stats19 or --dataset fars."
        )
    return tables[0]


def _check_size(name: object, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise UserError(
            f"{name}: {rows:,} rows of {columns:,} columns are past the limit of {MAX_COLUMNS:,} columns and "
            f"{MAX_CELLS:,} cells. Save only the columns that you need."
        )


def _text_file(path: Path, wanted: Collection[str]) -> tuple[list[str], pl.DataFrame, bool]:
    with unpacking(path):
        if len(names := [name for name, _ in streams(path, str(path))]) != 1:
            raise UserError(f"{path}: holds {len(names)} tables. Unpack it and give one, or name its --dataset.")
        (text,) = (decode(path, b"".join(chunks(name, s, MAX_GB))) for name, s in streams(path, str(path)))
    separator, line, header = text_header(path, text, naming(wanted))
    if not header:
        raise UserError(f"{path}: is empty.")
    _check_size(path, text.count("\n"), len(header))
    schema = dict.fromkeys(map(str, range(len(header))), pl.String)
    try:
        if f'{separator} "' in text:
            raise pl.exceptions.ComputeError("polars takes a quotation mark after a space for text")
        rows = pl.read_csv(
            text.encode(), has_header=False, skip_lines=line, schema=schema, separator=separator, raise_if_empty=False
        )
    except pl.exceptions.PolarsError:  # Line by line, which forgives more, and can say where it cannot.
        body = [(number, cells) for number, cells in lines(path, text, separator, strict=True) if number > line]
        if long := [number for number, cells in body if any(cells[len(header) :])]:
            raise UserError(
                f"{path}, line {long[0]}: more cells than the header's {len(header)} ({len(long)} such lines). "
                f"Put a value with {separator!r} in quotation marks."
            ) from None
        rows = pl.DataFrame([(cells + [""] * len(header))[: len(header)] for _, cells in body], schema, orient="row")
    return header, rows, separator == ";"


def read_parquet(path: Path) -> pl.DataFrame:
    try:
        scan = pl.scan_parquet(path, glob=False)
        _check_size(path, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return scan.collect()
    except pl.exceptions.PolarsError as error:
        raise UserError(f"{path}: not a Parquet file that can be read ({str(error).splitlines()[0]}).") from error


def _sheet(name: str, header: Sequence[str], rows: pl.DataFrame, decimal_comma: bool) -> Sheet:
    names = [" ".join(cell.replace("\ufeff", "").split()) or f"Unnamed: {i}" for i, cell in enumerate(header)]
    unreadable = (pl.Binary, pl.Object, pl.Duration)
    plain = [(n, c) for n, c in zip(names, rows, strict=True) if not (c.dtype.is_nested() or c.dtype in unreadable)]
    read = in_parallel(lambda named: Cells.of(*named), plain, "Reading columns")
    columns: dict[str, Cells] = {}
    for cells in (cells for cells in read if cells.filled or not cells.name.startswith("Unnamed: ")):
        first = columns.setdefault(cells.name.lower(), cells)  # A join may leave its key twice.
        if not (first.values.equals(cells.values) and np.array_equal(first.codes, cells.codes)):
            raise UserError(f"{name}: two columns have one name, {first.name} and {cells.name}. Rename or delete one.")
    votes = sum(np.sign(cells.comma_votes) for cells in columns.values())
    for cells in columns.values():
        cells.decimal_comma = votes > 0 if votes else decimal_comma
    return Sheet(name, {cells.name: cells for cells in columns.values()}, len(rows))


def read_sheet(path: Path, wanted: Collection[str]) -> Sheet:
    """The records below the row that names most of the `wanted` columns."""
    suffix = path.suffix.lower()
    if suffix in PARQUET:
        rows = read_parquet(path)
        return _sheet(str(path), rows.columns, rows, False)
    if suffix in WORKBOOKS:
        _, header, rows = workbook_table(path, naming(wanted))
        _check_size(path, *rows.shape)
        sheet = _sheet(str(path), header, rows, False)
    else:
        sheet = _sheet(str(path), *_text_file(path, wanted))
    filled, headings = np.zeros(sheet.rows, int), np.zeros(sheet.rows, int)
    for cells in sheet.columns.values():
        filled += cells.values.is_not_null().to_numpy()[cells.codes]
        headings += (cells.lower == cells.name.lower()).fill_null(False).to_numpy()[cells.codes]
    # Not an empty row, nor the header of a second file joined to the first, nor a remark or a sum at the foot.
    kept = (filled > 0) & ((headings < filled) | (filled == 1))
    for first in islice(sheet.columns.values(), 1):
        remark = first.lower.str.contains(r"^(# |(grand )?totals?:?$|source:|notes?:)").fill_null(False).to_numpy()
        apart = (filled * 2 <= len(sheet.columns)) | (filled[::-1].astype(bool).cumsum()[::-1] <= 3)
        kept &= ~((remark & (first.counts == 1))[first.codes] & apart)
    return sheet.where(kept)


def frame_sheet(frame: Any) -> Sheet:
    """Of a polars or pandas data frame. Every row stays."""
    if not isinstance(frame, pl.DataFrame):
        frame = frame.reset_index() if any(frame.index.names) and frame.index.name not in frame.columns else frame
        text = frame.astype(str).where(frame.notna(), "")
        columns = (pl.Series(str(i), column.tolist(), pl.String) for i, (_, column) in enumerate(text.items()))
        return _sheet("The data frame", [str(name) for name in frame.columns], pl.DataFrame(columns), False)
    return _sheet("The data frame", frame.columns, frame, False)
