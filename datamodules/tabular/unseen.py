"""Categories that a model's training never saw: naming them, and refusing data that is mostly of them."""

from collections.abc import Sequence

import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.dates import SEASONS, WEEKDAYS
from roadrisk.datamodules.tabular.preprocessing import MANY_VALUES, MISSING, Column

FEWEST_ROWS = 5  # Fewer are scored whatever they hold.
MOSTLY, NEARLY_ALL = 0.5, 0.9  # The second is for columns such as streets, where new values are usual.
OF_A_DATE = [*SEASONS.values(), *WEEKDAYS.values()]  # Summer is no misspelling to a model that knows only winter.


def _such_as(values: pl.Series) -> str:
    commonest = values.rename("value").value_counts().sort("count", "value", descending=[True, False])["value"]
    return ", ".join("empty" if v is None else repr(v[:40]) for v in commonest[:5]) + ", ..." * (len(commonest) > 5)


def check_unseen(columns: Sequence[Column], rows: pl.DataFrame) -> list[str]:
    """A note that names the unknown values, if there are any."""
    named, foreign = [], []
    for column in columns:
        cells = rows[column.name]
        if not len(unseen := cells.filter(column.unseen(cells)).cast(pl.String)):
            continue
        named.append(f"{column.name} in {len(unseen):,} rows ({_such_as(unseen)})")
        limit = NEARLY_ALL if len(column.values) > MANY_VALUES else MOSTLY
        if (strange := (~unseen.is_in(OF_A_DATE)).sum()) >= FEWEST_ROWS and strange > limit * cells.count():
            known = pl.Series([value for value in column.values if value != MISSING])
            foreign.append(f"\n  {named[-1]}. Training had {_such_as(known)}.")
    if foreign:
        raise UserError(
            f"The model knows few of this data's values:{''.join(foreign)}\n"
            "Spell them as in training, empty the column so that it counts as unknown, or train without it."
        )
    return [f"Categories that the model has not learnt count as unknown: {'; '.join(named)}."] if named else []


def unseen_in(columns: Sequence[Column], rows: pl.DataFrame) -> pl.Series:
    """For each row, the names of its unknown categories, or null."""
    marks = [pl.when(column.unseen(rows[column.name])).then(pl.lit(column.name)) for column in columns]
    return rows.select(pl.concat_str(marks, separator="; ", ignore_nulls=True).replace("", None)).to_series()
