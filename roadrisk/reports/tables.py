"""The rows that the terminal and the page both show."""

from dataclasses import dataclass
from typing import Any


@dataclass
class Row:
    label: str
    value: str
    interval: str
    controls: list[str]
    reason: str  # Why the value is undefined.


@dataclass
class Table:
    title: str
    controls: list[str]
    rows: list[Row]


@dataclass
class View:
    template: str
    verdict: str
    scope: str  # How much data the figures rest on.
    tables: dict[str, Table]
    in_terminal: list[Table]


def number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.0f}" if abs(value) >= 100 else f"{value:.3f}"


def table(metrics: dict[str, Any], title: str, labels: dict[str, str], *, paper: bool = False) -> Table:
    section = "paper" if paper else metrics["split"]
    controls = metrics["paper"]["controls"] if paper else metrics["controls"]
    rows = []
    for key, label in labels.items():
        interval = "" if paper else " to ".join(map(number, metrics["intervals"].get(key) or []))
        beside, reason = [number(one[key]) for one in controls.values()], metrics["undefined"][section].get(key, "")
        rows.append(Row(label, number(metrics[section][key]), interval, beside, reason))
    return Table(title, [name.replace("_", " ") for name in controls], rows)


def verdict(metrics: dict[str, Any], key: str, too_few: str) -> str:
    """What the headline figure shows, in a sentence. `too_few` says why the data is too small to show anything."""
    split = metrics["split"]
    value, interval = metrics[split][key], metrics["intervals"][key]
    if value is None:
        return f"AUC is undefined on this data: {metrics['undefined'][split][key]}."
    name, best = max(((name, control[key]) for name, control in metrics["controls"].items()), key=lambda x: x[1])
    control = f"the best control ({name.replace('_', ' ')}, {best:.3f})"
    if too_few or interval is None:
        return f"{key} is {value:.3f} beside {control}. With {too_few or 'one group'}, that shows nothing either way."
    finding = "is above" if interval[0] > best else "is below" if interval[1] < best else "cannot be told from"
    caveat = " Validation chose this checkpoint, so the figure is optimistic." if split == "val" else ""
    return f"{key} {value:.3f} (95%: {interval[0]:.3f} to {interval[1]:.3f}) {finding} {control}.{caveat}"
