"""STATS19, Great Britain's police-reported injury collisions, as the Department for Transport publishes it."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from datamodules.download import fetch
from datamodules.errors import UserError
from datamodules.tabular.records import Records
from datamodules.tabular.source import TableSource
from datamodules.tabular.stats19 import variables
from datamodules.tabular.stats19.files import File, find_files
from datamodules.tabular.stats19.tables import SKIP, Checker

CLASSES = ("slight", "serious", "fatal")
FIRST_YEAR = 1979
ALL_YEARS = "1979-latest-published-year"
HIGHWAY = pl.col("first_road_class").is_in([1, 2]) | ((pl.col("first_road_class") == 3) & (pl.col("speed_limit") >= 50))


def _by_year(rows: pl.DataFrame) -> str:
    return ", ".join(f"{count:,} in {year}" for year, count in rows.group_by("year").len().sort("year").iter_rows())


@dataclass
class Stats19(TableSource):
    """STATS19.

    Args:
        years: The years to use, such as 2017, 2016-2020 or 2017,2019. Default: all in the files.
        roads: The paper's highways (motorways, and A roads of 50 mph or more), or all roads.
        features: The paper's 26 variables, or also those that describe all vehicles and road users.
        url: Where --download fetches from.
    """

    OF_THE_FOLDER = (*TableSource.OF_THE_FOLDER, "years")

    years: int | list[int] | str | None = None
    roads: Literal["highway", "all"] = "highway"
    features: Literal["paper", "extended"] = "paper"
    url: str = "https://data.dft.gov.uk/road-accidents-safety-data"

    def _years(self) -> list[int] | None:
        if self.years is None:
            return None
        parts = [
            re.fullmatch(r"(\d{4})(?:-(\d{4}))?", part) for part in re.split(r"[,\s]+", str(self.years).strip("[] "))
        ]
        spans = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
        if len(spans) < len(parts) or not all(span and span[0] >= FIRST_YEAR for span in spans):
            raise UserError(
                f"--data.years {self.years}: give years from {FIRST_YEAR} on, as 2017, 2016-2020 or 2017,2019."
            )
        return sorted({year for span in spans for year in span})

    def download(self) -> None:
        """Only the last five years have files of their own. An earlier one needs the files of all years."""
        if self.root is None or not (years := self._years()):
            raise UserError("--download needs --data.years, and --data.root for the folder to fill.")
        self.root.expanduser().mkdir(parents=True, exist_ok=True)

        def get(table: str, period: object) -> bool:
            name = f"dft-road-casualty-statistics-{table}-{period}.csv"
            return fetch(f"{self.url.rstrip('/')}/{name}", self.folder / name)

        for table in ("collision", "vehicle", "casualty"):
            for year in years:
                if get(table, year):
                    continue
                # Years come in order, so one that is missing after others were found is not published yet.
                if year != years[0] or not get(table, ALL_YEARS):
                    raise UserError(f"{self.url} has no {table} file for {year}. Is that year published?")
                break

    def read(self) -> Records:
        checker, extended = Checker(self._years(), self.skip_bad), self.features == "extended"
        needed = ["collision", "vehicle", *(["casualty"] if extended else [])]
        with tempfile.TemporaryDirectory() as scratch:
            files, others = find_files(self.folder, Path(scratch))
            self._check_present(files, others, needed)
            collisions, vehicles, *casualties = (checker.table(files[table]) for table in needed)
        if others:
            checker.notes.append(f"Not STATS19 tables, and not read: {', '.join(others)}.")
        present = set(collisions["year"].unique())
        if absent := sorted(set(checker.years or []) - present):
            raise UserError(f"--data.years: {self.folder} has no collisions of {', '.join(map(str, absent))}.")
        for table, rows in zip(needed[1:], (vehicles, *casualties), strict=True):
            collisions = self._joining(checker, collisions, rows, table, present)

        collisions = checker.drop(collisions, pl.col("severity").is_null(), "without a severity")
        if self.roads == "highway":
            why = "not on a motorway, or an A road of 50 mph or more (--data.roads all keeps them)"
            collisions = checker.drop(collisions, ~HIGHWAY.fill_null(False), why)
        if collisions.is_empty():
            raise UserError(f"{self.folder}: no collision is left. Dropped: {dict(checker.steps)}.")
        vehicles = vehicles.join(collisions, "index", "semi")
        first = vehicles.filter(pl.col("vehicle_reference") == pl.col("vehicle_reference").min().over("index"))
        made = variables.paper_variables(sorted(present)) + (variables.EXTENDED_COLLISION if extended else [])
        columns = {"id": pl.col("index"), "group": pl.col("index"), "label": len(CLASSES) - pl.col("severity")}
        rows = collisions.join(first.drop("year"), "index", "left").select(*(m.expression for m in made), **columns)
        if extended:
            for table_rows, more in (
                (vehicles, variables.EXTENDED_VEHICLES),
                (casualties[0], variables.EXTENDED_CASUALTIES),
            ):
                rows = rows.join(table_rows.group_by(id="index").agg(m.expression for m in more), "id", "left")
                made += more
        return Records(rows.sort("id"), [m.variable for m in made], CLASSES, "stats19", checker.steps, checker.notes)

    def _check_present(self, files: dict[str, list[File]], others: list[str], needed: list[str]) -> None:
        if absent := [table for table in needed if not files[table]]:
            found = [f"{file.name} ({table})" for table, some in files.items() for file in some]
            found += [f"{name} (not a STATS19 table)" for name in others]
            raise UserError(
                f"{self.folder}: no {' and no '.join(absent)} table. Found: {', '.join(found) or 'no CSV file'}.\n"
                "`roadrisk data stats19 --download --data.years ... --data.root ...` fetches DfT's files."
            )

    def _joining(
        self, checker: Checker, collisions: pl.DataFrame, rows: pl.DataFrame, table: str, years: set[int]
    ) -> pl.DataFrame:
        """The collisions that have rows in that table, which is all of them in DfT's own files."""
        lone, orphans = collisions.join(rows, "index", "anti"), rows.join(collisions, "index", "anti")
        problems = [f"collisions without a {table} row: {_by_year(lone)}"] if len(lone) else []
        if len(orphans):
            unmatched = f"{table} rows without a collision: {_by_year(orphans)}"
            # Within a year that may be a region's extract beside national tables. A whole year is a missing file.
            if set(orphans["year"].unique()) - years:
                problems.append(unmatched)
            checker.notes.append(f"Not used: {unmatched}.")
        if problems and not self.skip_bad:
            raise UserError(
                f"{self.folder}: the tables do not join. There are {'; and '.join(problems)}.\n"
                f"Add the missing files, choose --data.years, {SKIP}."
            )
        return checker.drop(collisions, pl.col("index").is_in(lone["index"].implode()), f"without a {table} row")
