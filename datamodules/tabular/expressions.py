"""A variable together with the expression that makes it."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import polars as pl

from roadrisk.datamodules.tabular.records import Variable


class Made(NamedTuple):
    variable: Variable
    expression: pl.Expr


def labels(text: str) -> dict[int, str]:
    """`1 2=A|3-5=B` gives the codes 1 and 2 the label A, and 3, 4 and 5 the label B."""
    entries = (entry.split("=") for entry in text.split("|"))
    spans = ((span.split("-"), label) for codes, label in entries for span in codes.split())
    return {code: label for ends, label in spans for code in range(int(ends[0]), int(ends[-1]) + 1)}


def number(name: str, title: str, value: pl.Expr | None = None) -> Made:
    return Made(Variable(name, title), (pl.col(name) if value is None else value).alias(name))


def category(name: str, title: str, code: pl.Expr, named: Mapping[int, str]) -> Made:
    """A code without a label is missing."""
    categories = tuple(dict.fromkeys(named.values()))
    value = code.replace_strict(named, default=None, return_dtype=pl.Enum(categories))
    return Made(Variable(name, title, categories), value.alias(name))


def flag(name: str, title: str, holds: pl.Expr) -> Made:
    return category(name, title, holds.cast(pl.Int8), {0: "No", 1: "Yes"})


def without_fields(
    made: Iterable[Made], rows: pl.DataFrame, absent: Collection[str], also: Mapping[str, list[str]] | None = None
) -> dict[str, list[str]]:
    """The variables that have no value because the files lack their fields, with those fields."""
    empty = (m for m in made if rows[m.variable.name].null_count() == len(rows))
    fields = {m.variable.name: [*m.expression.meta.root_names(), *(also or {}).get(m.variable.name, [])] for m in empty}
    lacked = {name: sorted({field for field in some if field in absent}) for name, some in fields.items()}
    return {name: some for name, some in lacked.items() if some}
