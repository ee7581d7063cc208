"""A run's results in the terminal."""

from rich import box
from rich.console import Console
from rich.table import Table

from experiments.reports.tables import View


def show(view: View, notes: list[str]) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = console.width if console.is_terminal else 125
    for table in view.in_terminal:
        middle = "95% interval" if any(row.interval for row in table.rows) else ""
        grid = Table(table.title, "model", middle, *table.controls, box=box.SIMPLE_HEAD, show_edge=False)
        for row in table.rows:
            grid.add_row(row.label, row.value, row.interval or row.reason, *row.controls)
        console.print("", grid)
    console.print("", view.scope, sep="\n", soft_wrap=True)
    console.print(view.verdict, style="bold", soft_wrap=True)
    for note in notes:
        console.print(note, style="yellow", soft_wrap=True)
