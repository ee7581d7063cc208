"""The account that a reader keeps of what it drops and forgives."""

from dataclasses import dataclass, field

import polars as pl

from roadrisk.core.errors import UserError


def by_year(rows: pl.DataFrame) -> str:
    return ", ".join(f"{count:,} in {year}" for year, count in rows.group_by("year").len().sort("year").iter_rows())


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
