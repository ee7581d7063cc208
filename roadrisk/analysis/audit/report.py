"""An audit's findings on the page and in the terminal."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from roadrisk.reports import terminal
from roadrisk.reports.plotting import short
from roadrisk.reports.tables import number

Findings = Sequence[Mapping[str, Any]]
# In the order of the page, each with its word and its style in a terminal.
STATUSES = {
    "problem": ("Problem", "bold red"),
    "not_checked": ("Not checked", "yellow"),
    "info": ("Note", "cyan"),
    "clear": ("Clear", "green"),
}
OF_FIGURES = ("auc_matched", "log_loss", "macro_f1")  # Headings that are keys of metrics.json.


def summary(findings: Findings) -> str:
    counts = Counter(finding["status"] for finding in findings)
    problems, skipped = counts["problem"], counts["not_checked"]
    found = f"{problems or 'No'} problem{'s' * (problems > 1)} found in {len(findings) - skipped} checks."
    return found + (f" {skipped} more could not be made." if skipped else "")


def _cell(value: Any) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return number(value)
        case list():
            return " to ".join(map(number, value))
    return value or ""


def _in_order(findings: Findings) -> list[Mapping[str, Any]]:
    return sorted(findings, key=lambda finding: list(STATUSES).index(finding["status"]))


def view(findings: Findings) -> list[dict[str, Any]]:
    """The findings, worst first, each with its evidence as cells. Text stands left, and numbers right."""
    shown = []
    for finding in _in_order(findings):
        rows = finding["evidence"]
        keys = list(rows[0]) if rows else []
        table = {
            "headings": [key if key in OF_FIGURES else key.replace("_", " ") for key in keys],
            "text": [any(isinstance(row[key], str) for row in rows) for key in keys],
            "rows": [[_cell(row[key]) for key in keys] for row in rows],
        }
        shown.append({**finding, **table, "word": STATUSES[finding["status"]][0]})
    return shown


def side_by_side(pairs: Sequence[Sequence[tuple[str, float, np.ndarray]]]) -> Figure:
    """Pairs of a tested frame and a training one, each with its video's name and its time."""
    figure = Figure((0.4 + 2.1 * len(pairs), 3.4))
    grid = figure.subplots(2, len(pairs), squeeze=False)
    for column, pair in zip(grid.T, pairs, strict=True):
        for axes, (name, time_s, frame) in zip(column, pair, strict=True):
            axes.imshow(frame, aspect="auto")
            axes.set(xticks=[], yticks=[])
            axes.set_title(f"{short(name, 22)}, {time_s:.1f} s", fontsize=8)
    grid[0, 0].set_ylabel("test")
    grid[1, 0].set_ylabel("training")
    return figure


def show(findings: Findings, notes: Sequence[str]) -> None:
    console = terminal.output()
    for finding in _in_order(findings):
        word, style = STATUSES[finding["status"]]
        console.print(f"{word}: {finding['question']}", style=style, soft_wrap=True)
        console.print(f"  {finding['answer']}", soft_wrap=True)
    terminal.conclude(console, summary(findings), notes)
