"""STATS19, Great Britain's police-reported injury collisions, as the Department for Transport publishes it."""

import tempfile
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

import polars as pl

from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.datamodules.download import fetch
from roadrisk.datamodules.tabular.checking import Checker, by_year
from roadrisk.datamodules.tabular.coded import File, find_files
from roadrisk.datamodules.tabular.expressions import without_fields
from roadrisk.datamodules.tabular.published import PublishedSource
from roadrisk.datamodules.tabular.records import Records
from roadrisk.datamodules.tabular.stats19 import variables
from roadrisk.datamodules.tabular.stats19.codes import FIELDS
from roadrisk.datamodules.tabular.stats19.headers import recognise
from roadrisk.datamodules.tabular.stats19.tables import Tables

CLASSES = ("slight", "serious", "fatal")
OWN_FILES_FOR = 5  # years
STRAY_SHARE = 0.001  # Of the collisions. So few rows that do not join are a slip in the source, and get a note.
ALL_YEARS = "1979-latest-published-year"
HIGHWAY = pl.col("first_road_class").is_in([1, 2]) | ((pl.col("first_road_class") == 3) & (pl.col("speed_limit") >= 50))


@dataclass
class Stats19(PublishedSource):
    """STATS19.

    Args:
        roads: The paper's highways (motorways, and A roads of 50 mph or more), or all roads.
        features: The paper's 26 variables, or also those that describe all vehicles and road users.
        url: Where --download fetches from.
    """

    FIRST_YEAR = 1979

    roads: Literal["highway", "all"] = "highway"
    features: Literal["paper", "extended"] = "paper"
    url: str = "https://data.dft.gov.uk/road-accidents-safety-data"

    def download(self) -> None:
        """Only the last five years have files of their own. An earlier one needs the files of all years."""
        years = self.years_to_download()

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
        checker = Tables(self.chosen_years(), self.skip_bad)
        collisions, *members = self._tables(checker, labelled=True)
        collisions = checker.drop(collisions, pl.col("severity").is_null(), "without a severity")
        if self.roads == "highway":
            collisions = checker.drop(collisions, HIGHWAY.is_null(), "with an unknown road class or speed limit")
            why = "on neither a motorway nor an A road of 50 mph or more (--data.roads all keeps them)"
            collisions = checker.drop(collisions, ~HIGHWAY, why)
        return self._records(checker, collisions, *members).sorted()

    def read_unlabelled(self) -> Records:
        checker = Tables(None, self.skip_bad, scoring=True)
        collisions, *members = self._tables(checker, labelled=False)
        if self.roads == "highway":
            checker.note_outside(
                len(collisions) - len(collisions.filter(HIGHWAY)), len(collisions), "--data.roads highway"
            )
        return self._records(checker, collisions, *members)

    def _tables(self, checker: Tables, *, labelled: bool) -> list[pl.DataFrame]:
        """The collisions, their vehicles and, if needed, their casualties."""
        needed = ["collision", "vehicle", *(["casualty"] if self.features == "extended" else [])]
        found, others = find_files(self.files, recognise)
        files = {table: [file for file in found if file.table == table] for table in FIELDS}
        self._check_present(files, others, needed)
        if labelled and (bare := [file.name for file in files["collision"] if "severity" not in file.columns]):
            raise UserError(f"{bare[0]}: this collision table has no column for severity. Use DfT's own file.")
        with tempfile.TemporaryDirectory() as scratch:
            collisions, *members = (checker.table([f.unpacked(Path(scratch)) for f in files[t]]) for t in needed)
        if others:
            checker.notes.append(f"Not STATS19 tables, and not read: {', '.join(others)}.")
        checker.check_years(self.files, collisions, "collisions")
        for table, rows in zip(needed[1:], members, strict=True):
            collisions = self._joining(checker, collisions, rows, table)
        return [collisions, *members]

    def _records(
        self, checker: Checker, collisions: pl.DataFrame, vehicles: pl.DataFrame, *casualties: pl.DataFrame
    ) -> Records:
        checker.check_left(self.files, collisions, "collision")
        years, extended = collisions["year"].unique().sort().to_list(), self.features == "extended"
        vehicles = vehicles.join(collisions, "index", "semi")
        first = vehicles.filter(pl.col("vehicle_reference") == pl.col("vehicle_reference").min().over("index"))
        made = variables.paper_variables(years) + (variables.EXTENDED_COLLISION if extended else [])
        columns = {"id": pl.col("index"), "group": pl.col("index"), "label": len(CLASSES) - pl.col("severity")}
        rows = collisions.join(first.drop("year", "new_codes"), "index", "left", maintain_order="left").select(
            *(m.expression for m in made), **columns
        )
        if extended:
            for table_rows, more in (
                (vehicles, variables.EXTENDED_VEHICLES),
                (casualties[0], variables.EXTENDED_CASUALTIES),
            ):
                rows = rows.join(
                    table_rows.group_by(id="index").agg(m.expression for m in more), "id", "left", maintain_order="left"
                )
                made += more
        found, absent = [m.variable for m in made], without_fields(made, rows, checker.absent)
        return Records(rows, found, CLASSES, "stats19", checker.steps, checker.notes, absent=absent)

    def _check_present(self, files: dict[str, list[File]], others: list[str], needed: list[str]) -> None:
        if absent := [table for table in needed if not files[table]]:
            found = [f"{file.name} ({table})" for table, some in files.items() for file in some]
            found += [f"{name} (not a STATS19 table)" for name in others]
            raise UserError(
                f"{self.files}: no {' and no '.join(absent)} table. Found: {', '.join(found) or 'no CSV file'}.\n"
                "`roadrisk data stats19 --download --data.years ... --data.root ...` fetches DfT's files."
                + (" With --data.features paper, this table is not needed." if absent == ["casualty"] else "")
            )

    def _joining(self, checker: Checker, collisions: pl.DataFrame, rows: pl.DataFrame, table: str) -> pl.DataFrame:
        """The collisions that have rows in that table. In whole files each has as many as it says, and none is over."""
        counted = collisions.join(rows.group_by("index").len(), "index", "left", maintain_order="left")
        stated = pl.col("number_of_vehicles" if table == "vehicle" else "number_of_casualties")
        mismatches = [
            (f"collisions without a {table} row", counted.filter(pl.col("len").is_null()), 0),
            (f"collisions with too few {table} rows", counted.filter(pl.col("len") < stated), STRAY_SHARE),
            (f"{table} rows without a collision", rows.join(collisions, "index", "anti"), STRAY_SHARE),
        ]
        found = "; ".join(f"{what}: {by_year(some)}" for what, some, _ in mismatches if len(some))
        if any(len(some) > allowed * len(collisions) for _, some, allowed in mismatches):
            checker.refuse(
                f"{self.files}: the tables do not join. There are {found}",
                "A file is missing, cut off or an extract. Add the whole files, choose --data.years",
                "What joins is used",
            )
        elif found:
            checker.notes.append(f"There are {found}.")
        return checker.drop(counted, pl.col("len").is_null(), f"without a {table} row").drop("len")
