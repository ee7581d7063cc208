"""What a reader says about a table, and the summary of what it holds and lacks."""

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


def summarise(records: Records) -> dict[str, Any]:
    rows = records.rows
    read = len(rows) + sum(dropped for _, dropped in records.steps)
    steps, left = [], read
    for step, dropped in records.steps:
        left -= dropped
        steps.append({"step": step, "dropped": dropped, "left": left})
    return {
        "rows": len(rows),
        "classes": records.class_counts(rows),
        "years": rows["year"].drop_nulls().unique().sort().to_list(),
        "read": read,
        "steps": steps,
        "variables": [variable.name for variable in records.variables],
        "kinds": records.kinds,
        "lacking": records.lacking,
        "missing_values": {v.name: count for v in records.variables if (count := rows[v.name].null_count())},
        "simulated": records.simulated,
        "notes": records.notes,
    }


def by_year(rows: pl.DataFrame) -> str:
    return ", ".join(f"{count:,} in {year}" for year, count in rows.group_by("year").len().sort("year").iter_rows())


def by_class(counts: dict[str, int]) -> str:
    return ", ".join(f"{n:,} {name}" if name[:1].isalpha() else f"{n:,} of class {name}" for name, n in counts.items())


def by_kind(kinds: dict[str, str]) -> dict[str, str]:
    """The columns of each kind, the inputs first."""
    order = sorted(set(kinds.values()), key=lambda kind: ("(" in kind, kind))
    return {kind: ", ".join(name for name in kinds if kinds[name] == kind) for kind in order}


def describe(summary: dict[str, Any]) -> str:
    rows, years, lacking = summary["rows"], summary["years"], summary["lacking"]
    lines = [f"{summary['read']:>10,} rows read"]
    lines += [f"{-step['dropped']:>10,} {step['step']}: {step['left']:,} left" for step in summary["steps"]]
    lines.append(f"{rows:>10,} rows: {by_class(summary['classes'])}")
    of_years = f"; years: {', '.join(map(str, years))}" if years else ""
    lines.append(f"{len(summary['variables'])} variables{of_years}.")
    lines += [f"  {kind}: {names}" for kind, names in by_kind(summary["kinds"]).items()]
    if lacking:
        lines.append(f"These files lack: {', '.join(lacking)}.")
    missing = summary["missing_values"]
    if gaps := [f"{name} {n / rows:.0%}" for name, n in missing.items() if n > rows / 100 and name not in lacking]:
        lines.append(f"Missing values, which are kept: {', '.join(gaps)}.")
    return "\n".join(lines + summary["notes"])
