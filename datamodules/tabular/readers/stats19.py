"""STATS19, Great Britain's police-reported injury collisions, as the Department for Transport publishes it.

Its tables are known by their headers, and are streamed into checked integer codes.
"""

import re
import tempfile
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

import polars as pl

from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.datamodules.download import fetch
from roadrisk.datamodules.sheets import column_name
from roadrisk.datamodules.tabular import dates, stats19_variables
from roadrisk.datamodules.tabular.expressions import without_fields
from roadrisk.datamodules.tabular.published import Checker, File, PublishedSource, find_files, integer, is_blank, text
from roadrisk.datamodules.tabular.records import Records, by_year
from roadrisk.datamodules.tabular.stats19_variables import EXTENDED_CASUALTIES, EXTENDED_VEHICLES, FIELDS

INVALID = -2
# A column that only that table has, in the order in which to look.
MARKS = {"casualty": "casualty_class", "vehicle": "vehicle_type", "collision": "number_of_vehicles"}
KEYS = {
    "collision": ["index"],
    "vehicle": ["index", "vehicle_reference"],
    "casualty": ["index", "vehicle_reference", "casualty_reference"],
}
_REQUIRED = {"collision": ["date", "first_road_class", "speed_limit"], "vehicle": [], "casualty": []}

RARE = 0.05  # Of the rows. So few with a code that the lists lack are of a newer release, and not a damaged file.

CLASSES = ("slight", "serious", "fatal")
OWN_FILES_FOR = 5  # years
STRAY_SHARE = 0.001  # Of the collisions. So few rows that do not join are a slip in the source, and get a note.
ALL_YEARS = "1979-latest-published-year"
HIGHWAY = pl.col("first_road_class").is_in([1, 2]) | ((pl.col("first_road_class") == 3) & (pl.col("speed_limit") >= 50))


def _canonical(heading: str) -> str:
    """One name for a column in all three generations."""
    if column_name(heading) == "index":  # A data frame's row numbers.
        return ""
    name = re.sub(r"^(accident|collision)_", "", column_name(heading)).replace("1st_", "first_")
    return "ref_no" if name == "reference" else name


def recognise(name: str, cells: list[str]) -> tuple[str, list[str]] | None:
    columns = [_canonical(cell) for cell in cells]
    return next(((table, columns) for table, mark in MARKS.items() if mark in columns), None)


def _code(table: str, name: str) -> pl.Expr:
    """The code, null for missing or unknown, and INVALID for what is not in DfT's list."""
    field, code = FIELDS[table][name], pl.coalesce(integer(name), pl.when(is_blank(name)).then(-1))
    meanings = {known: known for known in field.codes} | dict.fromkeys([-1, *field.unknown])
    return code.replace_strict(meanings, default=INVALID, return_dtype=pl.Int16).alias(name)


def _intact(name: str) -> pl.Expr:
    """A key's text, and null where a spreadsheet has destroyed it. Most are digits alone, and need no look."""
    digits = pl.col(name).str.contains("^[0-9]+$")
    cell = pl.when(~digits).then(text(name)).str.replace(r"\.0$", "").str.to_uppercase()
    whole = cell.str.contains(r"^[^.,+]+$") & ~cell.is_in(["INF", "NA", "NAN"])
    return pl.when(digits).then(name).when(whole).then(cell)


def _keyed(file: File, rows: pl.LazyFrame) -> pl.LazyFrame:
    """With the collision's `index`, rebuilt where its parts are there."""
    if not {"year", "ref_no"} <= set(file.columns):
        return rows.with_columns(_intact("index"))
    # A spreadsheet rounds an index of digits alone. One with a letter it leaves, and may spoil the reference.
    lettered = pl.when(pl.col("index").str.contains("[A-Z]")).then("index")
    rebuilt = integer("year").cast(pl.String) + _intact("ref_no").str.zfill(9)
    return rows.with_columns(_intact("index")).with_columns(pl.coalesce(lettered, rebuilt, "index"))


def read_file(file: File, years: list[int] | None) -> pl.DataFrame:
    """The rows of those years, with every field. One that the file lacks is null."""
    table = file.table
    if absent := [name for name in [*KEYS[table], *_REQUIRED[table]] if name not in file.columns]:
        raise UserError(f"{file.name}: this {table} table has no column for {', '.join(absent)}. Use DfT's own file.")
    year = integer("year") if "year" in file.columns else pl.col("index").str.head(4).cast(pl.Int16, strict=False)
    texts = ["date", "time"] if table == "collision" else []
    filled = text("index").fill_null("") != ""
    header = text("index").str.contains("(?i)index$")  # Of a second file, joined to the first.
    rows = _keyed(file, file.scan().filter((filled & ~header) | (~filled & integer(MARKS[table]).is_not_null())))
    if years:
        rows = rows.filter(year.is_in(years) | year.is_null())
    fields = [text(name) if name in file.columns else pl.lit(None, pl.String).alias(name) for name in texts]
    fields += [_code(table, n) if n in file.columns else pl.lit(None, pl.Int16).alias(n) for n in FIELDS[table]]
    new_codes = pl.lit("carriageway_hazards_historic" in file.columns).alias("new_codes")
    return file.collect(rows.select("index", year.alias("year"), new_codes, *fields))


def invalid_values(file: File, name: str) -> list[str]:
    """The first cells of a column that are not among its codes."""
    cells = file.scan().filter(_code(file.table, name) == INVALID).select(text(name)).head(1000)
    return cells.collect(engine="streaming")[name].unique(maintain_order=True).to_list()


class Tables(Checker):
    def table(self, files: list[File]) -> pl.DataFrame:
        """Where files overlap, a row comes from the one with the most fields, so an extract never replaces it."""
        table = files[0].table
        files = sorted(files, key=lambda file: -len(FIELDS[table].keys() & file.columns))
        self.absent |= FIELDS[table].keys() - {name for file in files for name in file.columns}
        rows = pl.concat(self._file(file) for file in files)
        if len(files) == 1:
            return rows
        first = pl.struct(KEYS[table]).is_first_distinct()
        if table != "collision":
            return rows.filter(first)
        if differ := rows.select(pl.struct("index", "severity").n_unique() - pl.col("index").n_unique()).item():
            problem = f"{' and '.join(file.name for file in files)} disagree on the severity of {differ} collisions"
            self.refuse(problem, "Keep one edition", "The first counts")
        return self.drop(rows, ~first, "in more than one file")

    def _file(self, file: File) -> pl.DataFrame:
        rows = self._codes(file, self._keys(file, read_file(file, self.years)))
        return self._dates(file, rows) if file.table == "collision" else rows

    def _keys(self, file: File, rows: pl.DataFrame) -> pl.DataFrame:
        key = pl.struct(KEYS[file.table])
        broken = pl.col("index").is_null() | pl.col("year").is_null()
        if rows.select(key.n_unique()).item() < len(rows):
            repeat = ~pl.struct(pl.all()).is_first_distinct() & ~broken
            rows = self.drop(rows, repeat, "repeated rows") if file.table == "collision" else rows.filter(~repeat)
            broken |= key.is_duplicated()
        if not (count := rows.select(broken.sum()).item()):
            return rows
        self.refuse(
            f"{file.name}: {count} of {len(rows)} rows have an index that is empty, rounded (2.01701E+12) or shared "
            "with another row, as a spreadsheet leaves them",
            "Use DfT's own file",
            "They are left out",
        )
        return self.drop(rows, broken, "with a destroyed index") if file.table == "collision" else rows.filter(~broken)

    def _codes(self, file: File, rows: pl.DataFrame) -> pl.DataFrame:
        counts = rows.select((pl.col(list(FIELDS[file.table])) == INVALID).sum()).row(0, named=True)
        if not (wrong := {name: count for name, count in counts.items() if count}):
            return rows
        cells = {name: invalid_values(file, name) for name in wrong}
        found = "; ".join(f"{name} in {count} rows, such as {cells[name][:3]}" for name, count in wrong.items())
        if (most := max(wrong.values())) > len(rows) / 2:
            problem = f"{file.name}: has labels or other values in place of DfT's codes: {found}"
            raise UserError(f"{problem}. Use DfT's own file.")
        if most <= max(1, RARE * len(rows)) and all(cell.isdigit() for some in cells.values() for cell in some):
            self.notes.append(f"{file.name}: codes that the lists lack count as unknown: {found}.")
        else:
            self.refuse(f"{file.name}: unknown codes: {found}", "Mend them", "They are treated as missing")
        return rows.with_columns(pl.col(list(wrong)).replace(INVALID, None))

    def _dates(self, file: File, rows: pl.DataFrame) -> pl.DataFrame:
        """The spelling of dates is the one that agrees with the rows' years and days of the week."""
        if rows.is_empty():
            return rows.drop("date", "time").with_columns(day=pl.lit(None, pl.Date), hour=pl.lit(None, pl.Int16))
        agreeing, spelt = [], rows["date"].unique().to_frame()
        for spelling in dates.SPELLINGS:
            days = spelt.select(dates.day(pl.col("date"), spelling)).to_series()
            date = pl.col("date").replace_strict(spelt["date"], days)
            weekday = (date.dt.weekday() % 7 + 1 == pl.col("day_of_week")).fill_null(True)
            agreeing.append((rows.select(((date.dt.year() == pl.col("year")) & weekday).sum()).item(), date))
            if agreeing[-1][0] == len(rows):
                break
        date = max(agreeing, key=lambda pair: pair[0])[1]
        clock = rows["time"].unique().to_frame().with_columns(hour=dates.hour(pl.col("time")))
        day = pl.when(date.dt.year() == pl.col("year")).then(date)
        parsed = rows.with_columns(day=day, hour=pl.col("time").replace_strict(*clock))
        for column, result in (("date", "day"), ("time", "hour")):
            blank = pl.col(column).str.to_lowercase().is_in(["", "null", "na", "-1"])
            if len(unread := parsed.filter(pl.col(result).is_null() & ~blank)[column]):
                problem = f"{file.name}: {len(unread)} rows have a {column} that does not fit, such as {unread[0]!r}"
                self.refuse(problem, "Mend them", "It is treated as missing")
        return parsed.drop("date", "time")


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
            outside = len(collisions) - len(collisions.filter(HIGHWAY))
            checker.note_outside(outside, len(collisions), "--data.roads highway")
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
        made = stats19_variables.paper_variables(years) + (stats19_variables.EXTENDED_COLLISION if extended else [])
        columns = {"id": pl.col("index"), "group": pl.col("index"), "label": len(CLASSES) - pl.col("severity")}
        rows = collisions.join(first.drop("year", "new_codes"), "index", "left", maintain_order="left")
        rows = rows.select(*(m.expression for m in made), **columns)
        if extended:
            for members, more in ((vehicles, EXTENDED_VEHICLES), (casualties[0], EXTENDED_CASUALTIES)):
                of_each = members.group_by(id="index").agg(m.expression for m in more)
                rows = rows.join(of_each, "id", "left", maintain_order="left")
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
