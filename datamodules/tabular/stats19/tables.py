"""One checked table from each kind of file: whole keys, known codes, readable dates, no repeats."""

from dataclasses import dataclass, field

import polars as pl

from datamodules.errors import UserError
from datamodules.tabular.stats19.codes import FIELDS
from datamodules.tabular.stats19.files import INVALID, KEYS, File, invalid_values, read_file

DATE_FORMATS = ["%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d/%m/%y", "%m/%d/%y", "%d/%b/%Y", "%d/%b/%y", "%b/%d/%Y"]


@dataclass
class Checker:
    """With `skip_bad`, what would be refused is left out or made missing, and counted."""

    years: list[int] | None
    skip_bad: bool
    steps: list[tuple[str, int]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def drop(self, rows: pl.DataFrame, unwanted: pl.Expr, why: str) -> pl.DataFrame:
        kept = rows.filter(~unwanted.fill_null(False))
        if len(kept) < len(rows):
            totals = dict(self.steps)  # Each file adds to the same step.
            self.steps = list((totals | {why: totals.get(why, 0) + len(rows) - len(kept)}).items())
        return kept

    def refuse(self, problem: str, advice: str, otherwise: str) -> None:
        if not self.skip_bad:
            raise UserError(f"{problem}. {advice}, or add --data.skip_bad true.")
        self.notes.append(f"{problem}. {otherwise}.")

    def table(self, files: list[File]) -> pl.DataFrame:
        """Where files overlap, a row comes from the one with the most fields, so an extract never replaces it."""
        table = files[0].table
        files = sorted(files, key=lambda file: -len(FIELDS[table].keys() & file.columns))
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
        found = "; ".join(
            f"{name} in {count} rows, such as {invalid_values(file, name)}" for name, count in wrong.items()
        )
        if max(wrong.values()) > len(rows) / 2:
            raise UserError(
                f"{file.name}: has labels or other values in place of DfT's codes: {found}. Use DfT's own file."
            )
        self.refuse(f"{file.name}: unknown codes: {found}", "Mend them", "They are treated as missing")
        return rows.with_columns(pl.col(list(wrong)).replace(INVALID, None))

    def _dates(self, file: File, rows: pl.DataFrame) -> pl.DataFrame:
        """The spelling of dates is the one that agrees with the rows' years and days of the week."""
        text = pl.col("date").str.replace(r"[ T]\d\d?:.*$", "").str.replace_all(r"[-., ]+", "/")
        agreeing = []
        for spelling in DATE_FORMATS:
            date = text.str.to_date(spelling, strict=False)
            weekday = (date.dt.weekday() % 7 + 1 == pl.col("day_of_week")).fill_null(True)
            agreeing.append((rows.select(((date.dt.year() == pl.col("year")) & weekday).sum()).item(), date))
            if agreeing[-1][0] == len(rows):
                break
        date = max(agreeing, key=lambda pair: pair[0])[1]
        clock = pl.col("time").str.to_lowercase().str.extract_groups(r"(?:^| )(\d\d?):\d\d(?::\d\d)?\s*([ap]m)?$")
        hour, half = clock.struct[0].cast(pl.Int16), clock.struct[1]
        hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm"))
        parsed = rows.with_columns(
            day=pl.when(date.dt.year() == pl.col("year")).then(date), hour=pl.when(hour < 24).then(hour)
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
