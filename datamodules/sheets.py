"""A CSV file as people save it: any separator and letter case, titles above the header, empty rows."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from roadrisk.core.errors import UserError
from roadrisk.core.files import read_text

SEPARATORS = ",;\t|"
HEADER_WITHIN, MAX_COLUMNS = 50, 2000
MAX_LISTED_CELLS = 20_000_000
PADDING = " \t\xa0,;|\"'"  # What a spreadsheet puts around a line.
EMPTY = {"", "na", "n/a", "#n/a", "nan", "none", "null", "-", "\\n"}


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


def lines(path: Path, text: str, separator: str, *, strict: bool) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    try:
        for cells in reader:
            yield reader.line_num, [cell.strip().rstrip("\0") for cell in cells]
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}. Check the quotation marks.") from error


def _find_header(path: Path, text: str, required: Collection[str]) -> tuple[str, int, list[str]]:
    nearest: list[str] = []
    for separator in SEPARATORS:
        for line, cells in islice(lines(path, text, separator, strict=False), HEADER_WITHIN):
            names = [column_name(cell) for cell in cells[: MAX_COLUMNS + 1]]
            if set(required) <= set(names):
                return separator, line, names
            nearest = max(nearest, names, key=lambda row: (len(set(required) & set(row)), len(row)))
    missing = ", ".join(name for name in required if name not in nearest)
    raise UserError(f"{path}: no header with the column {missing}. Found: {', '.join(nearest)[:200] or 'nothing'}.")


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


def read_rows(path: Path, required: Collection[str]) -> list[Row]:
    """The rows below the first line that has all the `required` columns."""
    text = read_text(path)
    separator, header_line, header = _find_header(path, text, required)
    width = max(i for i, name in enumerate(header) if name) + 1
    if width > MAX_COLUMNS or width * text.count("\n") > MAX_LISTED_CELLS:
        raise UserError(f"{path}: past the limit of {MAX_COLUMNS:,} columns and {MAX_LISTED_CELLS:,} cells.")
    header = header[:width]
    if twice := sorted({name for name in header if name and header.count(name) > 1}):
        raise UserError(f"{path}, line {header_line}: two columns are called {twice[0]}.")
    rows = []
    for line, cells in lines(path, text, separator, strict=True):
        if line <= header_line or not any(cells) or cells[0].startswith("# "):
            continue
        if [column_name(cell) for cell in cells[:width]] == header:  # Two files joined end to end.
            continue
        row = Row(f"{path}, line {line}", dict(zip(header, [*cells, *[""] * len(header)], strict=False)))
        if any("\0" in cell for cell in row.cells.values()):
            raise row.error("has a zero byte. Save the file again, as UTF-8.")
        if any(cells[width:]):
            raise row.error(f"more cells than the header has. Put a value with {separator!r} in quotation marks.")
        rows.append(row)
    return rows
