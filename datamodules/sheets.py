"""A CSV file or a workbook as people save it: any separator and letter case, titles above the header, empty rows."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.core.files import read_text
from roadrisk.datamodules.archives import unpacking

SEPARATORS = ",;\t|"
HEADER_WITHIN, MAX_COLUMNS = 50, 2000
HEAD = 2**20  # Characters in which the header is looked for.
MAX_LISTED_CELLS = 20_000_000
PADDING = " \t\xa0,;|\"'"  # What a spreadsheet puts around a line.
EMPTY = {"", "na", "n/a", "#n/a", "nan", "none", "null", "-", "\\n"}
# How many of the columns that a reader looks for are among a row's cells.
Naming = Callable[[list[str]], int]

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MAX_GB, MAX_SPAN = 1, 50_000_000
_FILLED_CELL = re.compile(rb'\sr="([A-Za-z]{1,7})(\d{1,10})"[^>/]{0,200}>')  # An empty one closes itself.


@dataclass(frozen=True)
class Row:
    """One line's cells by column name. Every absent or empty cell is the empty string."""

    where: str
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        value = self.cells.get(column, "")
        return "" if value.lower() in EMPTY else value

    def error(self, cause: str) -> UserError:
        return UserError(f"{self.where}: {cause}")


def column_name(cell: str) -> str:
    """`Collision (s)`, `collision-s` and `collisionS` are all `collision_s`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cell).lower()).strip("_")


def key(name: object) -> str:
    """`ageOFocc`, `AGEOFOCC` and `Age of occ.` are one column."""
    return column_name(str(name)).replace("_", "") or str(name).strip()


def naming(wanted: Collection[str]) -> Naming:
    return lambda cells: len(set(map(key, wanted)).intersection(map(key, cells)))


def lines(path: Path, text: str, separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip().rstrip("\0") for cell in cells]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. Check the quotation marks.") from error


def _header(rows: Iterable[Sequence[str | None]], named: Naming) -> tuple[tuple[int, int], int]:
    """The most wanted columns and the most cells with a letter that a row has, and the index of the header.

    A title above the header has fewer cells, and a record below it no more.
    """
    words = [[cell for cell in row[: MAX_COLUMNS + 1] if cell and re.search(r"[^\W\d]", cell)] for row in rows] or [[]]
    fewest = min(2, max(map(len, words)))
    fitness = [(named(row) if len(row) >= fewest else 0, len(set(row))) for row in words]
    best = max(fitness)
    return best, next(i for i, (found, cells) in enumerate(fitness) if found == best[0] and cells >= 0.7 * best[1])


def text_header(path: Path, text: str, named: Naming) -> tuple[str, int, list[str]]:
    """The separator, and the header's line number and cells. An empty file has no cells."""
    heads = {s: list(islice(lines(path, text[:HEAD], s, strict=False), HEADER_WITHIN)) or [(0, [])] for s in SEPARATORS}
    found = {s: _header((cells for _, cells in head), named) for s, head in heads.items()}
    separator = max(found, key=lambda s: (found[s][0][0], -found[s][1] if found[s][0][1] > 2 else -HEAD, found[s][0]))
    return separator, *heads[separator][found[separator][1]]


def workbook_table(path: Path, named: Naming) -> tuple[int, list[str], pl.DataFrame]:
    """Of the sheet that has the wanted columns: the header's row number and cells, and the rows below it."""
    sheets = visible_sheets(path)
    found = {name: _header(rows.head(HEADER_WITHIN).iter_rows(), named) for name, rows in sheets.items()}
    best = max(found, key=lambda name: found[name][0])
    if len(alike := [name for name in found if found[name][0] == found[best][0]]) > 1 and found[best][0][0]:
        raise UserError(f"{path}: the sheets {', '.join(alike)} each hold such a table. Put all rows on one sheet.")
    rows, index = sheets[best], found[best][1]
    return index + 1, list(rows.row(index)), rows[index + 1 :]


def matching_lines(path: Path, pattern: re.Pattern[str], form: str, begins: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each line of a list, with its place. Titles may come first, but a line that `begins` as an entry must be one."""
    begun = False
    for number, line in enumerate(read_text(path).split("\n"), 1):
        line = line.lstrip(PADDING)
        if match := pattern.fullmatch(line.rstrip(PADDING)):
            begun = True
            yield f"{path}, line {number}", match
        elif line and line[0] != "#" and (begun or re.match(begins, line, re.I)):
            raise UserError(f"{path}, line {number}: not of the form `{form}`.")
    if not begun:
        raise UserError(f"{path}: has no line of the form `{form}`.")


def read_rows(path: Path, required: Collection[str], named: Naming | None = None) -> list[Row]:
    """The rows below the header of a CSV file or a workbook, which must have the `required` columns."""
    if path.suffix.lower() in WORKBOOKS:
        start, headings, table = workbook_table(path, named or naming(required))
        stripped = table.select(pl.all().str.strip_chars()).iter_rows()
        unit, separator, count = "row", "", len(table)
        body: Iterable[tuple[int, Sequence[str]]] = enumerate(stripped, start + 1)
    else:
        separator, start, headings = text_header(path, text := read_text(path), named or naming(required))
        unit, count, body = "line", text.count("\n"), lines(path, text, separator, strict=True)
    header = [column_name(cell) for cell in headings]
    width = max((i + 1 for i, name in enumerate(header) if name), default=0)
    if width > MAX_COLUMNS or width * count > MAX_LISTED_CELLS:
        raise UserError(f"{path}: past the limit of {MAX_COLUMNS:,} columns and {MAX_LISTED_CELLS:,} cells.")
    header = header[:width]
    if missing := ", ".join(name for name in required if name not in header):
        raise UserError(f"{path}: no header with the column {missing}. Found: {', '.join(header)[:200] or 'nothing'}.")
    if twice := sorted({name for name in header if name and header.count(name) > 1}):
        raise UserError(f"{path}, {unit} {start}: two columns are called {twice[0]}.")
    rows = []
    for line, cells in body:
        if line <= start or not any(cells) or cells[0].startswith("# "):
            continue
        if [column_name(cell) for cell in cells[:width]] == header:  # Two files joined end to end.
            continue
        row = Row(f"{path}, {unit} {line}", dict(zip(header, [*cells, *[""] * len(header)], strict=False)))
        if any("\0" in cell for cell in row.cells.values()):
            raise row.error("has a zero byte. Save the file again, as UTF-8.")
        if separator and any(cells[width:]):
            raise row.error(f"more cells than the header has. Put a value with {separator!r} in quotation marks.")
        rows.append(row)
    return rows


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
