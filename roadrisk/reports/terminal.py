"""Results in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from roadrisk.reports.tables import View


def output(width: int = 125) -> Console:
    """Standard output, where a user's text stays text. `width` is that of a file or a pipe."""
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else width
    return console


def conclude(console: Console, verdict: str, notes: Sequence[str], scope: str = "") -> None:
    console.print(f"\n{scope}" if scope else "", soft_wrap=True)
    console.print(verdict, style="bold", soft_wrap=True)
    for note in notes:
        console.print(note, style="yellow", soft_wrap=True)


def show(view: View, notes: list[str]) -> None:
    console = output()
    for table in view.in_terminal:
        middle = "95% interval" if any(row.interval for row in table.rows) else ""
        grid = Table(table.title, "model", middle, *table.controls, box=box.SIMPLE_HEAD, show_edge=False)
        for row in table.rows:
            grid.add_row(row.label, row.value, row.interval or row.reason, *row.controls)
        console.print("", grid)
    conclude(console, view.verdict, notes, view.scope)
