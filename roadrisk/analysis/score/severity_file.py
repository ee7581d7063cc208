"""A table with each record's class and its probabilities."""

import re
import shlex
from collections import Counter

import numpy as np
import polars as pl

from roadrisk.analysis.score.columns import Columns
from roadrisk.core.errors import UserError
from roadrisk.datamodules.sheets import key
from roadrisk.datamodules.tabular.table.cells import factorise, words_of
from roadrisk.datamodules.tabular.table.classes import MAX_CLASSES, evident_order

PROBABILITY = re.compile(r"(?i:p|prob|proba|probability)(?:[ _.-]|(?=[A-Z][a-z]|\d))(.+)", re.DOTALL)
ROUNDING = 0.02
OF_A_RUN = ["split", "id", "group", "label", "predicted"]


def class_columns(columns: Columns) -> dict[str, str]:
    """Each class, with the name of its probabilities."""
    return {match[1]: name for name in columns.names if (match := PROBABILITY.fullmatch(name))}


def _class_of(word: str, classes: list[str]) -> str | None:
    """By its very spelling, else as the same word or number, else by its letters and digits."""
    for spell in (str, lambda text: words_of([text])[0], key):
        if len(alike := [name for name in classes if spell(name) == spell(word)]) == 1:
            return alike[0]
    return None


def _classes_in(columns: Columns, name: str, classes: list[str]) -> pl.Series:
    distinct, codes = factorise(columns.names_in(name))
    known = [_class_of(word, classes) for word in distinct[: 10 * MAX_CLASSES]]
    found = pl.Series(known, dtype=pl.String).extend_constant(None, len(distinct) - len(known)).gather(codes)
    columns.refuse(found.is_null(), name, f"The columns of probabilities are for {', '.join(classes)} only.")
    return found


def _ordered(columns: Columns, classes: list[str], given: str | None) -> list[str]:
    """From the least severe. Libraries save classes in alphabetical order, so that of the columns says nothing."""
    if given:
        order = [_class_of(word.strip(), classes) or "" for word in given.split(",")]
        if sorted(order) != sorted(classes):
            raise UserError(f"--classes {given}: must name each of {', '.join(classes)} once.")
        return order
    if columns.names[: len(OF_A_RUN)] == OF_A_RUN and columns.name("fold"):
        return classes
    counts = Counter(_classes_in(columns, columns.need("the true class", "label"), classes))
    if not (named := evident_order({name: counts[name] for name in classes})):
        raise UserError(
            f"{columns.path}: the names of its classes do not say which is more severe. List them from the least "
            f"severe, as in --classes {shlex.quote(','.join(classes))}"
        )
    columns.notes.append(f"Classes from least to most severe: {', '.join(named)}.")
    return named


def read_records(columns: Columns, order: str | None) -> pl.DataFrame:
    """The predictions table."""
    headings = class_columns(columns)
    if not 2 <= len(headings) <= MAX_CLASSES:
        raise UserError(
            f"{columns.path}: needs a column p_<class> for each of 2 to {MAX_CLASSES} classes, and has {len(headings)}."
        )
    label = columns.need("the true class", "label")
    labels = columns.names_in(label).unique(maintain_order=True).to_list()
    spelt = {word.lower(): word for word in labels if word not in headings}  # As the rows do, not the header.
    headings = {name if name in labels else spelt.get(name.lower(), name): found for name, found in headings.items()}
    classes = _ordered(columns, list(headings), order)
    p = np.column_stack([columns.probabilities(headings[name]) for name in classes])
    total = p.sum(axis=1, keepdims=True)
    off = pl.Series(abs(total[:, 0] - 1) > ROUNDING + 1e-9)
    columns.refuse(off, headings[classes[0]], "The probabilities of its row do not add up to 1.")
    p = np.where(abs(total - 1) > 1e-6, p / total, p)

    record, group, said = (columns.name(name) for name in ("id", "group", "predicted"))
    numbers = pl.int_range(1, columns.rows + 1, eager=True).cast(pl.String).str.zfill(len(str(columns.rows)))
    ids = columns.names_in(record) if record else numbers
    table = pl.DataFrame(
        {
            "split": columns.splits(),
            "id": ids,
            "group": columns.names_in(group) if group else ids,
            "label": _classes_in(columns, label, classes),
            "predicted": _classes_in(columns, said, classes) if said else pl.Series(classes).gather(p.argmax(axis=1)),
        }
        | {f"p_{name}": column for name, column in zip(classes, p.T, strict=True)}
    )
    if record:
        repeated = ~table.select(pl.struct("split", "id").is_first_distinct()).to_series()
        columns.refuse(repeated, record, "An earlier row has it too. A name that rows share belongs in `group`.")
    if not said:
        columns.notes.append("The file has no column `predicted`, so the likeliest class counts.")
    return columns.held_out(table)
