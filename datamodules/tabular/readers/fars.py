"""FARS, the census of fatal crashes in the United States, as NHTSA publishes it.

Of its accident, vehicle and person tables only the first says its year, so they are read as sets.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from roadrisk.core.console import in_parallel
from roadrisk.core.errors import UserError
from roadrisk.datamodules.download import fetch
from roadrisk.datamodules.tabular import fars_variables
from roadrisk.datamodules.tabular.expressions import without_fields
from roadrisk.datamodules.tabular.fars_variables import CLASSES, CODES, CRASH, EXTENDED, FIELDS, LABEL, VARIABLES
from roadrisk.datamodules.tabular.published import Checker, File, PublishedSource, find_files, integer, is_blank, text
from roadrisk.datamodules.tabular.records import Records, by_year

FIRST_YEAR = 2010
# Columns that only that table has together, among the thirty or so of a year's download.
MARKS = {"person": {"per_no", "per_typ", "age"}, "vehicle": {"veh_no", "trav_sp"}, "accident": {"year", "day_week"}}
KEYS = {"accident": [*CRASH], "vehicle": [*CRASH, "veh_no"], "person": [*CRASH, "veh_no", "per_no"]}
# What the other tables repeat of a crash. Case numbers start anew each year, so only these tell years apart.
REPEATED = ("month", "day", "hour", "man_coll", "ve_forms")
STRAY_SHARE = 0.02  # So few rows at odds are slips in the source, and get a note.
NOT_A_NUMBER = -1
_TABLE = "(accident|vehicle|person)s?"

AREAS = {"national": ("National", "National"), "puerto-rico": ("Puerto%20Rico", "PuertoRico")}


def recognise(name: str, cells: list[str]) -> tuple[str, list[str]] | None:
    if not any("st_case" in cell.lower() for cell in cells):
        return None
    columns = [re.sub(r"\W", "", cell, flags=re.ASCII).lower() for cell in cells]
    named = re.search(rf"(?:^|/){_TABLE}[\W\d_]*\.[\w.]+$", name.lower())
    table = named[1] if named else next((table for table, marks in MARKS.items() if marks <= set(columns)), None)
    return (table, columns) if table else None


def into_sets(files: list[File]) -> list[list[File]]:
    """Files belong together where their names differ only in the table, or else where they share a folder."""
    by_folder, by_name = defaultdict(list), defaultdict(list)
    for file in files:
        by_folder[file.name.rpartition("/")[0]].append(file)
    whole = [some for some in by_folder.values() if sorted(file.table for file in some) == sorted(FIELDS)]
    for file in (file for file in files if not any(file in some for some in whole)):
        by_name[re.sub(rf"{_TABLE}|\.(csv|tsv|txt|zip|gz|bz2|xz)", "", file.name.lower())].append(file)
    return sorted([*whole, *by_name.values()], key=lambda some: some[0].name)


def read_file(file: File, checker: Checker) -> pl.DataFrame:
    """Every field of its table, null where the file lacks it, and those of REPEATED and the year that it has."""
    if absent := [n for n in KEYS[file.table] if n not in file.columns and (n != "year" or file.table == "accident")]:
        raise UserError(
            f"{file.name}: this {file.table} table has no column {absent[0].upper()}. Use NHTSA's own file."
        )
    own = FIELDS[file.table].split()
    names = [name for name in dict.fromkeys(["st_case", *own, "year", *REPEATED]) if name in file.columns]
    cells = file.read(names)
    if cells["st_case"].cast(pl.Int32, strict=False).has_nulls():
        # An empty row, or the header of a second file joined to the first.
        heading = text("st_case").str.to_lowercase().eq_missing("st_case")
        cells = cells.filter(~pl.all_horizontal(map(is_blank, names)) & ~heading)
    rows = pl.DataFrame(_codes(column) for column in cells)
    counts = rows.select((pl.all() == NOT_A_NUMBER).sum()).row(0, named=True)
    if wrong := ", ".join(f"{name.upper()} in {count:,} rows" for name, count in counts.items() if count):
        problem = f"{file.name}: has labels or other text in place of NHTSA's codes: {wrong} of {len(rows):,}"
        if max(counts.values()) > len(rows) / 2:
            raise UserError(f"{problem}. Use NHTSA's own file.")
        checker.refuse(problem, "Mend them", "They are treated as missing")
        rows = rows.with_columns(pl.all().replace(NOT_A_NUMBER, None))
    for name in (name for name in own if name in names and name in CODES):
        if len(new := rows[name].filter(~rows[name].is_in(CODES[name]))):
            found = f"{name.upper()} in {len(new):,} rows, such as {new.unique().sort()[:3].to_list()}"
            checker.notes.append(f"{file.name}: codes that the lists lack count as unknown: {found}.")
            rows = rows.with_columns(pl.when(pl.col(name).is_in(CODES[name])).then(name))
    rows = rows.with_columns(pl.lit(None, pl.Int32).alias(name) for name in own if name not in names)
    keys = [name for name in KEYS[file.table] if name in rows.columns]
    broken = pl.any_horizontal(pl.col(keys).is_null())
    if rows.select(keys).n_unique() < len(rows):
        rows, broken = rows.unique(maintain_order=True), broken | pl.struct(keys).is_duplicated()
    if count := rows.select(broken.sum()).item():
        checker.refuse(
            f"{file.name}: {count:,} of {len(rows):,} rows have a {', '.join(keys).upper()} that is empty or shared "
            "with another row, as when years are mixed in one file",
            "Keep each year's files in a zip or folder of their own",
            "They are left out",
        )
    return rows.filter(~broken)


def _codes(column: pl.Series) -> pl.Series:
    if (plain := column.cast(pl.Int32, strict=False)).null_count() == column.null_count():
        return plain
    name = column.name  # The files of 2010 write some blanks as a long run of nines.
    blank = is_blank(name) | text(name).str.contains(r"^(9{8,}(\.0*)?|\.|\*+|1(\.0*)?[eE]\+16)$")
    return column.to_frame().select(pl.when(~blank).then(integer(name, pl.Int32).fill_null(NOT_A_NUMBER))).to_series()


def read_accidents(file: File, checker: Checker) -> pl.DataFrame:
    rows = read_file(file, checker)
    named = re.findall(r"(?:fars|accidents?)[ _-]?((?:19|20)\d\d)(?![\d_-]*\d\d)", file.name.lower())
    if named and len(rows) and int(named[-1]) not in rows["year"]:
        checker.refuse(
            f"{file.name}: is named for {named[-1]}, but its crashes are {by_year(rows)}",
            "Download that year again, rename the file",
            "The year in the rows counts",
        )
    rows = rows.filter(pl.col("year").is_in(checker.years)) if checker.years else rows
    if len(early := rows.filter(pl.col("year") < FIRST_YEAR)):
        raise UserError(
            f"{file.name}: has crashes from before {FIRST_YEAR} ({by_year(early)}), when FARS had other variables. "
            "Take it away, or choose --data.years."
        )
    return rows.select("st_case", *FIELDS["accident"].split())


def read_members(file: File, accidents: pl.DataFrame, beside: str, checker: Checker) -> pl.DataFrame:
    """The vehicles or persons of those crashes. In a whole file of the right year, they agree with the crashes."""
    rows = read_file(file, checker)
    if "year" in rows.columns:
        rows = rows.filter(pl.col("year").is_in(checker.years)) if checker.years else rows
    elif accidents["year"].n_unique() > 1:
        raise UserError(
            f"{beside} has crashes of several years ({by_year(accidents)}), but {file.name} does not say which year a "
            "row is of. Keep each year's files in a zip or folder of their own."
        )
    else:
        rows = rows.with_columns(year=pl.lit(accidents["year"][0], pl.Int32))
    joined = rows.join(accidents, CRASH, suffix="_crash")
    differs = pl.any_horizontal(False, *(pl.col(n) != pl.col(f"{n}_crash") for n in REPEATED if n in rows.columns))
    counted = accidents.join(rows.filter(pl.col("veh_no") > 0).group_by(CRASH).len(), CRASH, "left")
    stated = pl.col("ve_forms" if file.table == "vehicle" else "permvit").fill_null(int(file.table == "vehicle"))
    short = counted.filter(pl.col("len").fill_null(0) < stated)
    if file.table == "person" and accidents["permvit"].has_nulls():  # Before 2011.
        short = accidents.join(rows, CRASH, "anti")
    mismatches = [
        (len(rows) - len(joined), len(rows), "rows have no crash"),
        (joined.select(differs.sum()).item(), len(rows), "rows give another date, type or size than their crash"),
        (len(short), len(accidents), f"crashes have too few {file.table} rows"),
    ]
    found = "; ".join(f"{count:,} of {total:,} {what}" for count, total, what in mismatches if count)
    # A person's score does not depend on the others in the crash, so any extract of them can be scored.
    binding = mismatches[:-1] if checker.scoring and file.table == "person" else mismatches
    if any(count > STRAY_SHARE * total for count, total, _ in binding):
        checker.refuse(
            f"{file.name} does not fit {beside} ({by_year(accidents)}): {found}",
            "It is of another year, cut off or an extract. Use the three tables of one download",
            "What agrees is used",
        )
    elif found:
        checker.notes.append(f"{file.name}: {found}.")
    odd = joined.filter(differs).select(KEYS[file.table])
    return rows.join(odd, KEYS[file.table], "anti", maintain_order="left").select(*CRASH, *FIELDS[file.table].split())


def _incomplete(some: list[File]) -> str:
    absent = " and no ".join(table for table in FIELDS if table not in {file.table for file in some})
    counts = (f"{f.name} ({len(read_file(f, Checker(None, skip_bad=True))):,} {f.table} rows)" for f in some[:9])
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

    FIRST_YEAR = FIRST_YEAR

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
            "not in a rear-end crash (--data.crashes all keeps them)": ~fars_variables.REAR_END.fill_null(False),
            "not on an urban road": ~fars_variables.URBAN.fill_null(False),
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
        names = {"id": pl.format("{}-{}-{}-{}", *KEYS["person"]), "group": pl.format("{}-{}", *CRASH)}
        made = VARIABLES + (EXTENDED if self.features == "extended" else [])
        rows = rows.select("year", *(m.expression for m in made), **names, label=LABEL)
        absent = without_fields(made, rows, checker.absent, {"SPEED": ["trav_sp", "impact1"]})
        absent = {name: [field.upper() for field in fields] for name, fields in absent.items()}
        found = [m.variable for m in made]
        return Records(rows, found, CLASSES, "fars", checker.steps, checker.notes, absent=absent)

    def _occupants(self, checker: Checker, needed: list[list[str]]) -> pl.DataFrame:
        """Each person with their vehicle and crash, in the files' order. A set needs one field of each of `needed`."""
        root = self.files
        sets = into_sets(find_files(root, recognise)[0])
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
        person = pl.struct(KEYS["person"])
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
        if "accident" in tables and (accidents := read_accidents(tables["accident"], checker)).is_empty():
            return None, [] if checker.years else [f"{tables['accident'].name}: has no rows."]
        if len(tables) < len(FIELDS):
            checker.refuse(f"One year has {_incomplete(some)}", "Add it", "They are not used")
            return None, checker.notes
        had = {name for file in some for name in FIELDS[file.table].split() if name in file.columns}
        beside = tables["accident"].name
        if absent := [" or ".join(names).upper() for names in needed if not had & set(names)]:
            raise UserError(f"{beside} and its set have no column {', and no '.join(absent)}. Use NHTSA's own files.")
        vehicles, persons = (read_members(tables[t], accidents, beside, checker) for t in ("vehicle", "person"))
        of_vehicles = vehicles.group_by(CRASH).agg(
            relative_speed=fars_variables.RELATIVE_SPEED,
            drinking_driver=fars_variables.DRINKING_DRIVER,
            heavy_vehicles=fars_variables.HEAVY_VEHICLES,
        )
        crashes = accidents.join(of_vehicles, CRASH, "left")
        rows = persons.with_columns(impaired_driver=fars_variables.IMPAIRED_DRIVER.over(CRASH))
        rows = rows.join(crashes, CRASH, maintain_order="left")
        vehicles = vehicles.with_columns(in_transport=True)
        return rows.join(vehicles, KEYS["vehicle"], "left", maintain_order="left"), checker.notes
