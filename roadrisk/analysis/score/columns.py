"""The columns of a file of predictions, by name in any spelling, with mistakes named by their row."""

from pathlib import Path

import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.sheets import key
from roadrisk.datamodules.tabular.table.cells import Cells
from roadrisk.datamodules.tabular.table.formats import PARQUET, read_parquet, read_sheet
from roadrisk.datamodules.video.records import SPLITS

HEADINGS = ("video", "sample", "time_s", "frame", "risk", "score", "accident_s", "collision_s", "label", "id", "split")


class Columns:
    """A Parquet file's values stay exactly as they are. Those of other files are read as any user's table is."""

    def __init__(self, path: Path) -> None:
        self.path, self.notes = path, list[str]()
        self.found: list[pl.Series | Cells]
        if path.suffix.lower() in PARQUET:
            rows = read_parquet(path)
            self.found, self.rows = [c for c in rows if not (c.dtype.is_nested() or c.dtype == pl.Binary)], len(rows)
        else:
            sheet = read_sheet(path, HEADINGS)
            self.found, self.rows = list(sheet.columns.values()), sheet.rows
        self.names = [column.name for column in self.found]
        if not self.rows:
            raise UserError(f"{path}: has no rows below its header.")

    def name(self, *meanings: str) -> str | None:
        """The file's own name for the first of those columns that it has."""
        for meaning in meanings:
            if len(alike := [name for name in self.names if key(name) == key(meaning)]) > 1:
                raise UserError(f"{self.path}: has both {alike[0]} and {alike[1]}. Rename or delete one.")
            if alike:
                return alike[0]
        return None

    def need(self, what: str, *meanings: str) -> str:
        if name := self.name(*meanings):
            return name
        found = ", ".join(self.names)[:300]
        raise UserError(f"{self.path}: has no column {' or '.join(meanings)}, for {what}. Found: {found}.")

    def refuse(self, wrong: pl.Series, name: str, cause: str) -> None:
        """Stop if any row is `wrong`, with that column's cell in the first."""
        if len(rows := wrong.arg_true()):
            cell, more = self.text(name)[rows[0]], f" (and {len(rows) - 1:,} more)" if len(rows) > 1 else ""
            shown = "empty" if cell is None else repr(cell[:60])
            raise UserError(f"{self.path}, record {rows[0] + 1:,}{more}: {name} is {shown}. {cause}")

    def text(self, name: str) -> pl.Series:
        column = self.found[self.names.index(name)]
        return column.spread(column.values) if isinstance(column, Cells) else column.cast(pl.String)

    def names_in(self, name: str) -> pl.Series:
        """Text that every row must have."""
        self.refuse((text := self.text(name)).is_null(), name, "Every row needs one.")
        return text

    def numbers(self, name: str | None) -> pl.Series:
        """Null where a cell is empty, or the file has no such column."""
        if name is None:
            return pl.repeat(None, self.rows, dtype=pl.Float64, eager=True)
        column = self.found[self.names.index(name)]
        if isinstance(column, pl.Series) and (column.dtype.is_numeric() or column.dtype == pl.Boolean):
            self.refuse(column.cast(pl.Float64).is_infinite(), name, "It must be a finite number.")
            return column.cast(pl.Float64).fill_nan(None)
        cells = column if isinstance(column, Cells) else Cells.of(name, column)
        unread = cells.numbers.is_null() & (cells.lower != "none").fill_null(False)
        self.refuse(cells.spread(unread), name, "It must be a number.")
        percent = cells.values.str.ends_with("%").fill_null(False)
        return cells.spread((cells.numbers / 100).zip_with(percent, cells.numbers))

    def probabilities(self, name: str) -> pl.Series:
        values = self.numbers(name)
        advice = "It must be from 0 to 1: put logits through a sigmoid or a softmax first."
        self.refuse(~values.is_between(0, 1).fill_null(False), name, advice if not values.has_nulls() else "Fill it.")
        return values

    def splits(self) -> pl.Series:
        """All rows are of the test split, unless the file says otherwise."""
        if not (name := self.name("split")):
            return pl.repeat("test", self.rows, eager=True)
        splits = self.text(name).str.to_lowercase().replace_strict(SPLITS, default=None, return_dtype=pl.String)
        self.refuse(splits.is_null(), name, "It must be train, val or test.")
        return splits

    def held_out(self, table: pl.DataFrame) -> pl.DataFrame:
        """Without the training rows, which are noted, as are groups that they share with the test."""
        train, rest = table.filter(split="train"), table.filter(pl.col("split") != "train")
        if rest.is_empty():
            raise UserError(f"{self.path}: all rows are of the train split. Give validation or test rows.")
        if len(train):
            self.notes.append(f"{len(train):,} rows of the train split are left out.")
        if shared := rest.filter(split="test").join(train, "group", "semi")["group"].n_unique():
            self.notes.append(f"OVERLAP: {shared:,} groups have rows in both the train and the test split.")
        return rest
