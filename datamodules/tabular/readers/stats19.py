"""STATS19, Great Britain's police-reported injury collisions, as the Department for Transport publishes it."""

import re
import tempfile
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

import polars as pl

from datamodules.console import say
from datamodules.download import fetch
from datamodules.errors import UserError
from datamodules.tabular.records import Records
from datamodules.tabular.source import TableSource
from datamodules.tabular.stats19 import variables
from datamodules.tabular.stats19.codes import FIELDS
from datamodules.tabular.stats19.files import File, find_files
from datamodules.tabular.stats19.tables import Checker

CLASSES = ("slight", "serious", "fatal")
FIRST_YEAR = 1979
OWN_FILES_FOR = 5  # years
STRAY_SHARE = 0.001  # Of the collisions. So few rows that do not join are a slip in the source, and get a note.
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

        for year in years:
            if all(get(table, year) for table in FIELDS):
                continue
            if year > date.today().year - OWN_FILES_FOR:
                raise UserError(f"{self.url} has no files for {year}. Is that year published, and the address right?")
            say(f"{year} has no files of its own. It is in those of all years, which take several gigabytes.")
            if not all(get(table, ALL_YEARS) for table in FIELDS):
                raise UserError(
                    f"{self.url} has neither the files of {year} nor those of all years. Is the address right?"
                )
            return

    def read(self) -> Records:
        checker, extended = Checker(self._years(), self.skip_bad), self.features == "extended"
        needed = ["collision", "vehicle", *(["casualty"] if extended else [])]
        with tempfile.TemporaryDirectory() as scratch:
            files, others = find_files(self.folder, Path(scratch), needed)
            self._check_present(files, others, needed)
            collisions, vehicles, *casualties = (checker.table(files[table]) for table in needed)
        if others:
            checker.notes.append(f"Not STATS19 tables, and not read: {', '.join(others)}.")
        present = set(collisions["year"].unique())
        if absent := sorted(set(checker.years or []) - present):
            raise UserError(
                f"--data.years: {self.folder} has no collisions of {', '.join(map(str, absent))}. "
                "Without the option, `roadrisk data` lists its years."
            )
        for table, rows in zip(needed[1:], (vehicles, *casualties), strict=True):
            collisions = self._joining(checker, collisions, rows, table)

        collisions = checker.drop(collisions, pl.col("severity").is_null(), "without a severity")
        if self.roads == "highway":
            collisions = checker.drop(collisions, HIGHWAY.is_null(), "with an unknown road class or speed limit")
            why = "on neither a motorway nor an A road of 50 mph or more (--data.roads all keeps them)"
            collisions = checker.drop(collisions, ~HIGHWAY, why)
        if collisions.is_empty():
            dropped = "; ".join(f"{count} {why}" for why, count in checker.steps)
            raise UserError(
                f"{self.folder}: no collision is left. "
                + (f"Dropped: {dropped}." if dropped else "The files are empty.")
            )
        vehicles = vehicles.join(collisions, "index", "semi")
        first = vehicles.filter(pl.col("vehicle_reference") == pl.col("vehicle_reference").min().over("index"))
        made = variables.paper_variables(sorted(present)) + (variables.EXTENDED_COLLISION if extended else [])
        columns = {"id": pl.col("index"), "group": pl.col("index"), "label": len(CLASSES) - pl.col("severity")}
        rows = collisions.join(first.drop("year", "new_codes"), "index", "left").select(
            *(m.expression for m in made), **columns
        )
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

    def _joining(self, checker: Checker, collisions: pl.DataFrame, rows: pl.DataFrame, table: str) -> pl.DataFrame:
        """The collisions that have rows in that table. In whole files each has as many as it says, and none is over."""
        counted = collisions.join(rows.group_by("index").len(), "index", "left")
        stated = pl.col("number_of_vehicles" if table == "vehicle" else "number_of_casualties")
        mismatches = [
            (f"collisions without a {table} row", counted.filter(pl.col("len").is_null()), 0),
            (f"collisions with too few {table} rows", counted.filter(pl.col("len") < stated), STRAY_SHARE),
            (f"{table} rows without a collision", rows.join(collisions, "index", "anti"), STRAY_SHARE),
        ]
        found = "; ".join(f"{what}: {_by_year(some)}" for what, some, _ in mismatches if len(some))
        if any(len(some) > allowed * len(collisions) for _, some, allowed in mismatches):
            checker.refuse(
                f"{self.folder}: the tables do not join. There are {found}",
                "A file is missing, cut off or an extract. Add the whole files, choose --data.years",
                "What joins is used",
            )
        elif found:
            checker.notes.append(f"There are {found}.")
        return checker.drop(counted, pl.col("len").is_null(), f"without a {table} row").drop("len")
