"""A run's results in the terminal."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from experiments.reports import tables


def show(metrics: dict[str, Any]) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 120
    shown = [tables.table(metrics, "Anticipation", tables.HEADLINE)]
    if metrics[metrics["split"]]["kl"] is not None:
        shown.append(tables.table(metrics, "Gaze", tables.GAZE))
    shown.append(tables.table(metrics, "The papers' metrics", tables.PAPER, paper=True))
    for table in shown:
        grid = Table(table.title, "model", "95% interval", *table.controls, box=box.SIMPLE_HEAD, show_edge=False)
        for row in table.rows:
            grid.add_row(row.label, row.value, row.interval or row.reason, *row.controls)
        console.print("", grid)
    console.print("", tables.scope(metrics), sep="\n", soft_wrap=True)
    console.print(tables.verdict(metrics), style="bold", soft_wrap=True)
    for note in metrics["provenance"]["notes"]:
        console.print(note, style="yellow", soft_wrap=True)
