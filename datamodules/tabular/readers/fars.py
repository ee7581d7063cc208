"""FARS, the census of fatal crashes in the United States, as NHTSA publishes it."""

from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from roadrisk.core.console import in_parallel
from roadrisk.core.errors import UserError
from roadrisk.datamodules.download import fetch
from roadrisk.datamodules.tabular.checking import Checker
from roadrisk.datamodules.tabular.coded import File, find_files
from roadrisk.datamodules.tabular.expressions import without_fields
from roadrisk.datamodules.tabular.fars import file_sets, variables
from roadrisk.datamodules.tabular.fars.variables import CLASSES, CRASH, EXTENDED, FIELDS, LABEL, VARIABLES
from roadrisk.datamodules.tabular.published import PublishedSource
from roadrisk.datamodules.tabular.records import Records

AREAS = {"national": ("National", "National"), "puerto-rico": ("Puerto%20Rico", "PuertoRico")}


def _incomplete(some: list[File]) -> str:
    absent = " and no ".join(table for table in FIELDS if table not in {file.table for file in some})
    counts = (
        f"{f.name} ({len(file_sets.read_file(f, Checker(None, skip_bad=True))):,} {f.table} rows)" for f in some[:9]
    )
    found = ", ".join(counts) or "no FARS table in CSV"
    return f"no {absent} table. Found: {found}" if absent else f"no three tables of one year. Found: {found}"


@dataclass
class Fars(PublishedSource):
    """FARS.

    Args:
        crashes: The paper's (urban rear-end crashes without alcohol or drugs), all urban rear-end crashes, or all.
        features: The paper's 18 variables, or also those that describe the occupant, the vehicle and the impact.
        area: Which files --download fetches.
        url: Where --download fetches from.
    """

    FIRST_YEAR = file_sets.FIRST_YEAR

    crashes: Literal["paper", "urban-rear-end", "all"] = "paper"
    features: Literal["paper", "extended"] = "paper"
    area: Literal["national", "puerto-rico"] = "national"
    url: str = "https://static.nhtsa.gov/nhtsa/downloads/FARS"

    def download(self) -> None:
        folder, area = AREAS[self.area]
        for year in self.years_to_download():
            name = f"FARS{year}{area}CSV.zip"
            if not fetch(f"{self.url.rstrip('/')}/{year}/{folder}/{name}", self.folder / name):
                raise UserError(f"{self.url} has no {name}. Is that year published, and the address right?")

    @property
    def _filters(self) -> dict[str, pl.Expr]:
        """Each step of the paper's selection, and whom it drops."""
        steps = {
            "not in a rear-end crash (--data.crashes all keeps them)": ~variables.REAR_END.fill_null(False),
            "not on an urban road": ~variables.URBAN.fill_null(False),
            "in a crash with a drinking or drugged driver": pl.col("drinking_driver") | pl.col("impaired_driver"),
        }
        return dict(list(steps.items())[: {"paper": 3, "urban-rear-end": 2, "all": 0}[self.crashes]])

    def read(self) -> Records:
        needed = [["inj_sev"], ["man_coll"], ["rur_urb", "road_fnc"], ["dr_drink", "drinking"]]
        checker = Checker(self.chosen_years(), self.skip_bad)
        rows = self._occupants(checker, needed[: len(self._filters) + 1])
        for why, unwanted in (self._filters | {"without a known injury severity": LABEL.is_null()}).items():
            checker.steps.append((why, 0))
            rows = checker.drop(rows, unwanted, why)
        checker.check_left(self.root, rows, "person")
        return self._records(rows, checker).sorted()

    def read_unlabelled(self) -> Records:
        checker = Checker(None, self.skip_bad, scoring=True)
        rows = self._occupants(checker, [])
        checker.check_left(self.root, rows, "person")
        outside = rows.select(pl.any_horizontal(False, *self._filters.values()).sum()).item()
        checker.note_outside(outside, len(rows), f"--data.crashes {self.crashes}")
        return self._records(rows, checker)

    def _records(self, rows: pl.DataFrame, checker: Checker) -> Records:
        names = {"id": pl.format("{}-{}-{}-{}", *file_sets.KEYS["person"]), "group": pl.format("{}-{}", *CRASH)}
        made = VARIABLES + (EXTENDED if self.features == "extended" else [])
        rows = rows.select("year", *(m.expression for m in made), **names, label=LABEL)
        absent = without_fields(made, rows, checker.absent, {"SPEED": ["trav_sp", "impact1"]})
        absent = {name: [field.upper() for field in fields] for name, fields in absent.items()}
        found = [m.variable for m in made]
        return Records(rows, found, CLASSES, "fars", checker.steps, checker.notes, absent=absent)

    def _occupants(self, checker: Checker, needed: list[list[str]]) -> pl.DataFrame:
        """Each person with their vehicle and crash, in the files' order. A set needs one field of each of `needed`."""
        root = self.files
        sets = file_sets.into_sets(find_files(root, file_sets.recognise)[0])
        if not any({file.table for file in some} == set(FIELDS) for some in sets):
            raise UserError(
                f"{root}: {_incomplete([file for some in sets for file in some])}.\nKeep each year's accident, vehicle "
                "and person files in one zip or folder. `roadrisk data fars --download --data.years ... --data.root "
                "...` fetches NHTSA's."
            )
        read = list(in_parallel(lambda some: self._set(some, needed, checker), sets, "Reading FARS"))
        checker.notes += [note for _, notes in read for note in notes]
        parts = [rows for rows, _ in read if rows is not None]
        rows = pl.concat(parts) if parts else pl.DataFrame(schema={"year": pl.Int32})
        checker.check_years(root, rows, "accident, vehicle and person tables")
        checker.check_left(root, rows, "person")
        had = {name for some in sets for file in some for name in FIELDS[file.table].split() if name in file.columns}
        checker.absent = {name for fields in FIELDS.values() for name in fields.split()} - had
        person = pl.struct(file_sets.KEYS["person"])
        if len(parts) > 1 and (first := rows.select(person.is_first_distinct()).to_series()).not_().any():
            if differ := rows.select(pl.struct(person, "inj_sev").n_unique() - person.n_unique()).item():
                problem = f"{root}: two copies of a year disagree on the injuries of {differ:,} persons"
                checker.refuse(problem, "Keep one edition", "The first counts")
            rows = checker.drop(rows, ~pl.lit(first), "in more than one file")
        return checker.drop(rows, pl.col("in_transport").is_null(), "not in a vehicle in transport")

    def _set(self, some: list[File], needed: list[list[str]], like: Checker) -> tuple[pl.DataFrame | None, list[str]]:
        checker, tables = replace(like, steps=[], notes=[]), {file.table: file for file in some}
        if list(tables) == ["accident"]:
            return None, [f"{some[0].name}: not used, since it has no vehicle and person tables beside it."]
        if "accident" in tables and (accidents := file_sets.read_accidents(tables["accident"], checker)).is_empty():
            return None, [] if checker.years else [f"{tables['accident'].name}: has no rows."]
        if len(tables) < len(FIELDS):
            checker.refuse(f"One year has {_incomplete(some)}", "Add it", "They are not used")
            return None, checker.notes
        had = {name for file in some for name in FIELDS[file.table].split() if name in file.columns}
        beside = tables["accident"].name
        if absent := [" or ".join(names).upper() for names in needed if not had & set(names)]:
            raise UserError(f"{beside} and its set have no column {', and no '.join(absent)}. Use NHTSA's own files.")
        vehicles, persons = (
            file_sets.read_members(tables[t], accidents, beside, checker) for t in ("vehicle", "person")
        )
        of_vehicles = vehicles.group_by(CRASH).agg(
            relative_speed=variables.RELATIVE_SPEED,
            drinking_driver=variables.DRINKING_DRIVER,
            heavy_vehicles=variables.HEAVY_VEHICLES,
        )
        crashes = accidents.join(of_vehicles, CRASH, "left")
        rows = persons.with_columns(impaired_driver=variables.IMPAIRED_DRIVER.over(CRASH))
        rows = rows.join(crashes, CRASH, maintain_order="left")
        vehicles = vehicles.with_columns(in_transport=True)
        return rows.join(vehicles, file_sets.KEYS["vehicle"], "left", maintain_order="left"), checker.notes
