"""A CSV file or a workbook as people save it: any separator and letter case, titles above the header, empty rows."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.core.files import read_text
from roadrisk.datamodules.workbooks import WORKBOOKS, visible_sheets

SEPARATORS = ",;\t|"
HEADER_WITHIN, MAX_COLUMNS = 50, 2000
HEAD = 2**20  # Characters in which the header is looked for.
MAX_LISTED_CELLS = 20_000_000
PADDING = " \t\xa0,;|\"'"  # What a spreadsheet puts around a line.
EMPTY = {"", "na", "n/a", "#n/a", "nan", "none", "null", "-", "\\n"}
# How many of the columns that a reader looks for are among a row's cells.
Naming = Callable[[list[str]], int]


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
