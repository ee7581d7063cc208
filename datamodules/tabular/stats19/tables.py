"""One checked table from each kind of file: whole keys, known codes, readable dates, no repeats."""

import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular import dates
from roadrisk.datamodules.tabular.checking import Checker
from roadrisk.datamodules.tabular.coded import File
from roadrisk.datamodules.tabular.stats19.codes import FIELDS
from roadrisk.datamodules.tabular.stats19.headers import INVALID, KEYS, invalid_values, read_file

RARE = 0.05  # Of the rows. So few with a code that the lists lack are of a newer release, and not a damaged file.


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
            names = " and ".join(file.name for file in files)
            self.refuse(
                f"{names} disagree on the severity of {differ} collisions", "Keep one edition", "The first counts"
            )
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
        if max(wrong.values()) > len(rows) / 2:
            raise UserError(
                f"{file.name}: has labels or other values in place of DfT's codes: {found}. Use DfT's own file."
            )
        if max(wrong.values()) <= max(1, RARE * len(rows)) and all(
            c.isdigit() for some in cells.values() for c in some
        ):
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
        parsed = rows.with_columns(
            day=pl.when(date.dt.year() == pl.col("year")).then(date), hour=pl.col("time").replace_strict(*clock)
        )
        for column, result in (("date", "day"), ("time", "hour")):
            unread = parsed.filter(
                pl.col(result).is_null() & ~pl.col(column).str.to_lowercase().is_in(["", "null", "na", "-1"])
            )
            if len(unread):
                problem = (
                    f"{file.name}: {len(unread)} rows have a {column} that does not fit, such as {unread[column][0]!r}"
                )
                self.refuse(problem, "Mend them", "It is treated as missing")
        return parsed.drop("date", "time")
