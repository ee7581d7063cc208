"""What a reader says about a table."""

from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl


@dataclass(frozen=True)
class Variable:
    """An input column. A category's values are readable text, in their natural order; a number has none."""

    name: str
    title: str
    categories: tuple[str, ...] | None = None


@dataclass
class Records:
    """Rows of `id`, `group`, `year`, `label` (an index into `classes`) and each variable, null if missing."""

    rows: pl.DataFrame
    variables: list[Variable]
    # From the least severe to the most.
    classes: tuple[str, ...]
    # Two tables in one namespace mean the same crash by the same group.
    namespace: str
    # Each step from the files to `rows`: what it does, and how many rows it drops.
    steps: list[tuple[str, int]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    simulated: bool = False
    # Plain data that a model keeps, so that its reader can read other files as it read these.
    schema: dict[str, Any] = field(default_factory=dict)
    # The variables that are empty because the files have no column for them, with the names of those columns.
    absent: dict[str, list[str]] = field(default_factory=dict)

    def sorted(self) -> "Records":
        return replace(self, rows=self.rows.sort("id"))

    @property
    def lacking(self) -> list[str]:
        """The variables that no row has a value for."""
        return [variable.name for variable in self.variables if self.rows[variable.name].null_count() == len(self.rows)]

    @property
    def kinds(self) -> dict[str, str]:
        """What each column is taken for: a number, category, date, time or datetime, or why it is no input."""
        own = {plain["column"]: plain["kind"] for plain in self.schema.get("inputs", [])}
        inputs = own or {v.name: "number" if v.categories is None else "category" for v in self.variables}
        return inputs | {name: f"no input ({why})" for name, why in self.schema.get("left_out", {}).items()}

    @property
    def knows_crashes(self) -> bool:
        """False for a user's table in which nothing says which rows are of one crash."""
        if "group" not in self.schema:
            return True
        return bool(self.schema["group"]) and (self.schema["crashes"] or self.rows["group"].n_unique() < len(self.rows))

    def class_counts(self, rows: pl.DataFrame) -> dict[str, int]:
        return {name: int((rows["label"] == index).sum()) for index, name in enumerate(self.classes)}
