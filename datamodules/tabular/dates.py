"""Dates and times of day, as people and spreadsheets spell them."""

import polars as pl

from roadrisk.datamodules.tabular.expressions import labels

SEASONS = labels("12 1 2=Winter|3-5=Spring|6-8=Summer|9-11=Autumn")
WEEKDAYS = labels("1=Monday|2=Tuesday|3=Wednesday|4=Thursday|5=Friday|6=Saturday|7=Sunday")
# Of a date whose separators have all become slashes.
SPELLINGS = [
    *("%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d/%m/%y", "%m/%d/%y"),
    *("%d/%B/%Y", "%d/%B/%y", "%B/%d/%Y", "%Y/%B/%d", "%d%b%Y", "%Y%m%d"),
]
_CLOCK = r"(?:^|[ t:])(\d\d?)(?:[:.h]\d\d(?:[:.]\d\d(?:[.,]\d+)?)?\s*([ap])?|\s*([ap]))(?:\.?m\.?)?"
_ZONE = r"\s*(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$"


def without_clock(text: pl.Expr) -> pl.Expr:
    return text.str.replace(r"(?i)(,? +|T|:)\d\d?:\d\d.*$", "")


def day(text: pl.Expr, spelling: str) -> pl.Expr:
    """The date, whatever weekday stands before it and whatever time after. Null where it is not so spelt."""
    bare = without_clock(text).str.replace(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)\w*\W+", "")
    bare = bare.str.replace(r"(?i)(\d)(st|nd|rd|th)\b", "$1").str.replace(r"(?i)\bsept\b", "sep")
    date = bare.str.replace_all(r"[-., /]+", "/").str.to_date(spelling, strict=False)
    return pl.when(date.dt.year().is_between(1900, 2200)).then(date)  # %Y would take 17 for the year 17.


def without_date(text: pl.Expr) -> pl.Expr:
    return text.str.replace(r"^\d+[-./]\d+[-./]\d+(?:$|[ tT])", "")


def hour(text: pl.Expr) -> pl.Expr:
    """The hour on the clock as written, alone or after a date."""
    clock = without_date(text).str.to_lowercase().str.extract_groups(_CLOCK + _ZONE)
    hours, half = clock.struct[0].cast(pl.Int16), pl.coalesce(clock.struct[1], clock.struct[2])
    hours = pl.when(half.is_null()).then(hours).otherwise(hours % 12 + 12 * (half == "p"))
    return pl.when(hours < 24).then(hours).cast(pl.Int16)
