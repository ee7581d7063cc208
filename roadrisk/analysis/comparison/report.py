"""Writing a comparison: in the terminal, and as Markdown, LaTeX, spreadsheets and a page."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl
from rich import box
from rich.table import Table

from roadrisk.analysis.comparison.contrasts import Contrast, check_figures, contrasts, tested_metrics
from roadrisk.analysis.comparison.pictures import draw
from roadrisk.analysis.comparison.runs import Study, differing
from roadrisk.analysis.comparison.view import Comparison, spread, view
from roadrisk.core.console import say
from roadrisk.experiments.config import as_text
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.reports import page, plotting, terminal

LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "[": "{[}", "]": "{]}", "*": "{*}"}
)
PREAMBLE = r"""% A whole document; for labels in other scripts than Latin, use lualatex.
% Each table can be copied into a paper that loads booktabs and adjustbox.
\documentclass{article}
\usepackage[T1]{fontenc}
\usepackage[margin=2cm]{geometry}
\usepackage{booktabs,adjustbox}
\begin{document}"""


def _title(shown: Comparison) -> str:
    return "{recipe} on {dataset}, {protocol} protocol".format(**shown.about)


def _md(text: str) -> str:
    """An underscore inside a word, and a `<` before a space, are text already."""
    return re.sub(r"[\\`*\[\]|&$~]|<(?! )|(?<![^\W_])_|_(?![^\W_])|^[#>]", r"\\\g<0>", " ".join(text.split()))


def _tex(text: str) -> str:
    return " ".join(text.split()).translate(LATEX)


def markdown(shown: Comparison) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_md, cells))} |"

    parts = [f"# {_md(_title(shown))}", *(f"> {_md(note)}" for note in shown.about["notes"])]
    parts.append(_md(f"{shown.scope} {shown.verdict}"))
    for grid in shown.grids:
        rule = "|---|" + "--:|" * (len(grid.header) - 1)
        table = "\n".join([line(grid.header), rule, *map(line, grid.rows + grid.asides)])
        parts += [f"## {_md(grid.title)}", _md(grid.caption), table]
    return "\n\n".join(parts) + "\n"


def latex(shown: Comparison) -> str:
    """Each caption names the data and the protocol, since a table is copied out alone."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(_tex, cells)) + r" \\"

    lines = [PREAMBLE, rf"\section*{{{_tex(_title(shown))}}}"]
    lines += [f"{_tex(text)}\n" for text in (*shown.about["notes"], shown.scope, shown.verdict)]
    for grid in shown.grids:
        lines += [
            r"\begin{table}[htbp]\centering",
            rf"\caption{{{_tex(f'{grid.title}: {_title(shown)}. {grid.caption}')}}}",
            r"\begin{adjustbox}{max width=\linewidth}",
            rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}",
            *(r"\toprule", line(grid.header), r"\midrule", *map(line, grid.rows)),
            *([r"\midrule", *map(line, grid.asides)] if grid.asides else []),
            *(r"\bottomrule", r"\end{tabular}", r"\end{adjustbox}", r"\end{table}", ""),
        ]
    return "\n".join([*lines, r"\end{document}", ""])


def show(shown: Comparison) -> None:
    console = terminal.output(200)
    for grid in shown.grids:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in grid.header:
            table.add_column(name, overflow="fold")
        for row in grid.rows + grid.asides:
            table.add_row(*row, style="dim" if row in grid.asides else None)
        console.print(f"\n{grid.title}", style="bold")
        console.print(table)
    terminal.conclude(console, shown.verdict, shown.about["notes"], shown.scope)


def _by_run(study: Study) -> pl.DataFrame:
    keys, rows = differing(study.runs), list[dict[str, Any]]()
    for label, runs in study.variants.items():
        for run in runs:
            row = {"variant": label, "seed": run.seed, "status": "finished", "run": str(run.path), "split": run.split}
            row |= {key: run.about[key] for key in ("recipe", "dataset", "simulated", "protocol")}
            rows.append(row | {key: as_text(run.options[key]) for key in keys if key in run.options} | run.figures)
    for lost in study.missing:
        status = "not run" if lost.failure is None else "failed"
        rows.append({"variant": lost.label, "seed": lost.seed, "status": status, "failure": lost.failure})
    return pl.DataFrame(rows, infer_schema_length=None)


def _by_variant(study: Study, tests: Sequence[Contrast]) -> pl.DataFrame:
    """A row per variant and figure."""
    rows, test_of = [], {(test.label, test.metric): test for test in tests}
    for label, runs in study.variants.items():
        for metric in dict.fromkeys(key for run in runs for key in run.figures):
            mean, deviation, count = spread([run.figures.get(metric) for run in runs])
            row = {"variant": label, "metric": metric, "runs": count, "mean": mean, "sd": deviation}
            if test := test_of.get((label, metric)):
                row |= {"against": study.against, "pairs": test.pairs, "finding": test.finding}
                if gap := test.difference:
                    row |= {"difference": gap.mean, "low": gap.low, "high": gap.high, "p": gap.p}
                    row |= {"p_holm": test.corrected}
            rows.append(row)
    return pl.DataFrame(rows, infer_schema_length=None)


def publish(study: Study, out: Path) -> None:
    check_figures(study.task, study.metrics, study.tables)
    tests = contrasts(study)
    shown = view(study, tests)
    with plotting.style():
        pictures = plotting.as_png(draw(study, tested_metrics(study), tests), shown.about)
    files: dict[str, Any] = {
        "results.csv": _by_run(study),
        "summary.csv": _by_variant(study, tests),
        "results.md": markdown(shown),
        "results.tex": latex(shown),
        "report.html": page.render("analysis/comparison/report.html", pictures, about=shown.about, view=shown),
    }
    RunFolder(out).write_all(files)
    show(shown)
    say(f"Report: {out / 'report.html'}")
