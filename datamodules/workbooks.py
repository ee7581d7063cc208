"""Opening a workbook, unless reading it would exhaust memory."""

import re
import zipfile
from pathlib import Path
from typing import IO, Any

import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.archives import unpacking

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_GB, MAX_SPAN = 1, 50_000_000
_FILLED_CELL = re.compile(rb'\sr="([A-Za-z]{1,7})(\d{1,10})"[^>/]{0,200}>')  # An empty one closes itself.


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**power for power, letter in enumerate(reversed(letters.upper())))


def _check_span(path: Path, sheet: IO[bytes]) -> None:
    """The reader sets aside 32 bytes for every cell up to the furthest, so one stray cell can ask for 500 GB."""
    rows, column, tail = 0, b"", b""
    while chunk := sheet.read(2**22):
        if cells := _FILLED_CELL.findall(tail + chunk):
            letters, numbers = map(set, zip(*cells, strict=True))
            rows, column = max(rows, *map(int, numbers)), max(column, *letters, key=_column_number)
        if rows * _column_number(column) > MAX_SPAN:
            raise UserError(
                f"{path}: a sheet reaches to row {rows:,} and column {column.decode()}, past the limit of "
                f"{MAX_SPAN:,} cells. Delete stray cells outside the table, or save it as CSV."
            )
        tail = chunk[-256:]


def open_workbook(path: Path) -> Any:
    import fastexcel

    if zipfile.is_zipfile(path):
        with unpacking(path), zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_GB * 1e9:
                raise UserError(f"{path}: unpacks to more than the limit of {MAX_GB} GB. Save it as CSV or Parquet.")
            for name in (name for name in archive.namelist() if re.search(r"worksheets/[^/]+\.xml$", name)):
                with archive.open(name) as sheet:
                    _check_span(path, sheet)
    return fastexcel.read_excel(path)


def visible_sheets(path: Path) -> dict[str, pl.DataFrame]:
    """Each sheet that has cells, as text from its first row on."""
    import fastexcel

    try:
        book = open_workbook(path)
        sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names]
        frames = {s.name: s.to_polars() for s in sheets if s.height and s.visible == "visible"}
    except fastexcel.FastExcelError as error:
        raise UserError(f"{path}: not a workbook that can be read ({str(error).splitlines()[0]}).") from error
    if not frames:
        raise UserError(f"{path}: is empty.")
    text = pl.all().str.replace(r"^1899-12-3[01] ", "").fill_null("")  # A time alone comes on Excel's first day.
    return {name: rows.select(text) for name, rows in frames.items()}
