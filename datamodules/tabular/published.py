"""The base of the datasets that a government publishes year by year, and their account of what is dropped."""

import re
from abc import abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.records import Records
from roadrisk.datamodules.tabular.source import TableSource


@dataclass
class PublishedSource(TableSource):
    """Options of a published dataset.

    Args:
        years: The years to use, such as 2017, 2016-2020 or 2017,2019. Default: all in the files.
    """

    OF_THE_FOLDER = (*TableSource.OF_THE_FOLDER, "years")
    FIRST_YEAR: ClassVar[int]

    years: int | list[int] | str | None = None

    @staticmethod
    def publishes(path: Path) -> bool:
        """Whether that can hold the publisher's several tables."""
        return path.is_dir() or (path.suffix.lower() == ".zip" and path.is_file())

    @property
    def files(self) -> Path:
        """`root`: a folder, or one zip."""
        return self.root.expanduser() if self.root and self.publishes(self.root.expanduser()) else self.folder

    @abstractmethod
    def read_unlabelled(self) -> Records:
        """Every record in the files' order, with or without an outcome, and whatever the filters say."""

    def chosen_years(self) -> list[int] | None:
        if self.years is None:
            return None
        parts = [
            re.fullmatch(r"(\d{4})(?:-(\d{4}))?", part) for part in re.split(r"[,\s]+", str(self.years).strip("[] "))
        ]
        spans = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
        if len(spans) < len(parts) or not all(span and span[0] >= self.FIRST_YEAR for span in spans):
            raise UserError(
                f"--data.years {self.years}: give years from {self.FIRST_YEAR} on, as 2017, 2016-2020 or 2017,2019."
            )
        return sorted({year for span in spans for year in span})

    def years_to_download(self) -> list[int]:
        """Also makes the folder."""
        if self.root is None or not (years := self.chosen_years()):
            raise UserError("--download needs --data.years, and --data.root for the folder to fill.")
        self.root.expanduser().mkdir(parents=True, exist_ok=True)
        return years


@dataclass
class Checker:
    """With `skip_bad`, what would be refused is left out or made missing, and counted."""

    years: list[int] | None
    skip_bad: bool
    steps: list[tuple[str, int]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The fields that no file of their table has.
    absent: set[str] = field(default_factory=set)
    # The records are only to be scored, by a command that has no --data.skip_bad.
    scoring: bool = False

    def drop(self, rows: pl.DataFrame, unwanted: pl.Expr, why: str) -> pl.DataFrame:
        kept = rows.filter(~unwanted.fill_null(False))
        if len(kept) < len(rows):
            totals = dict(self.steps)  # Each file adds to the same step.
            self.steps = list((totals | {why: totals.get(why, 0) + len(rows) - len(kept)}).items())
        return kept

    def refuse(self, problem: str, advice: str, otherwise: str) -> None:
        if not self.skip_bad:
            raise UserError(f"{problem}. {advice}{'' if self.scoring else ', or add --data.skip_bad true'}.")
        self.notes.append(f"{problem}. {otherwise}.")

    def note_outside(self, outside: int, rows: int, selection: str) -> None:
        if outside:
            self.notes.append(
                f"{outside:,} of {rows:,} rows are of a kind that the model was not trained on ({selection}). They are "
                "scored all the same, and their probabilities may be off."
            )

    def check_years(self, where: object, rows: pl.DataFrame, unit: str) -> None:
        if absent := sorted(set(self.years or []) - set(rows["year"].unique())):
            raise UserError(
                f"--data.years: {where} has no {unit} of {', '.join(map(str, absent))}. "
                "Without the option, `roadrisk data` lists its years."
            )

    def check_left(self, where: object, rows: pl.DataFrame, unit: str) -> None:
        if rows.is_empty():
            dropped = "; ".join(f"{count:,} {why}" for why, count in self.steps)
            raise UserError(
                f"{where}: no {unit} is left. " + (f"Dropped: {dropped}." if dropped else "The files are empty.")
            )
