"""What a comparison says, in the terminal and in each file."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from roadrisk.analysis.comparison.contrasts import HEADLINE, PAPER, Contrast, heading
from roadrisk.analysis.comparison.runs import Study
from roadrisk.analysis.sweeps.definition import PaperTable
from roadrisk.reports.tables import number

Figures = Mapping[str, float | None]
MOST_NAMED = 6
TESTS = (
    "Each variant less {against}, on the same test data. The interval covers the choice of test groups and, with "
    "several seeds, the luck of training. Only the corrected p allows for the number of tests ({count}, by Holm's "
    "method), and it decides the finding, at 0.05. Within noise does not mean equal: the interval says how large "
    "a difference may remain."
)
FEW_SEEDS = {
    1: "With one seed, a finding is about these trained models. Trained again, they may differ otherwise.",
    2: "Two seeds say little about the luck of training, so only a very large difference would show. Add seeds.",
}


@dataclass
class Grid:
    title: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    asides: list[list[str]]  # Rows that are not measured variants: controls, and rivals that are only quoted.


@dataclass
class Comparison:
    about: dict[str, Any]
    scope: str
    verdict: str
    grids: list[Grid]


def spread(values: Sequence[float | None]) -> tuple[float | None, float | None, int]:
    """The mean, the sample deviation and the number of the values that are defined."""
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None, statistics.stdev(known) if known[1:] else None, len(known)


def _cell(repeats: Sequence[Figures], key: str, factor: float = 1) -> str:
    mean, deviation, count = spread([None if (x := figures.get(key)) is None else x * factor for figures in repeats])
    if mean is None:
        return "n/a"
    tiny = key.startswith("cost.") and mean < 0.01
    write = "{:.2g}".format if tiny else "{:.0f}".format if abs(mean) >= 100 else number
    text = write(mean) + ("" if deviation is None else f" ± {write(deviation)}")
    return text + (f" ({count} of {len(repeats)})" if count < len(repeats) else "")


def _grid(study: Study, title: str, caption: str, columns: Mapping[str, tuple[str, float]]) -> Grid:
    def row(label: str, repeats: Sequence[Figures]) -> list[str]:
        return [label, str(len(repeats)), *(_cell(repeats, *column) for column in columns.values())]

    runs = study.variants[study.against] or next(runs for runs in study.variants.values() if runs)
    controls = [row(f"Control: {c.replace('_', ' ')}", [run.controls[c] for run in runs]) for c in runs[0].controls]
    rows = [row(label, [run.figures for run in runs]) for label, runs in study.variants.items()]
    return Grid(title, caption, ["", "Runs", *columns], rows, [row for row in controls if set(row[2:]) != {"n/a"}])


def _paper_grid(study: Study, table: PaperTable, quoting: bool) -> Grid:
    figures = ", ".join(figure for figure, _ in table.columns.values())
    grid = _grid(study, table.title, f"Measured here: {figures}.", table.columns)
    if not (quoting and table.quoted):
        grid.caption += " The paper has no figures for this dataset." if table.quoted else f" {table.source}".rstrip()
        return grid
    grid.caption += f" The quoted columns were not measured here. {table.source}"
    grid.header += [f"{name} (quoted)" for name in table.columns]
    blank = [""] * len(table.columns)
    grid.rows = [row + table.quoted.get(row[0], blank) for row in grid.rows]
    rivals = [[f"{name} (quoted)", "", *blank, *q] for name, q in table.quoted.items() if name not in study.variants]
    grid.asides = [*rivals, *(row + blank for row in grid.asides)]
    return grid


def _paper_grids(study: Study) -> list[Grid]:
    """Of tables that belong to datasets, this dataset's. On any other, the first one's columns without its quotes."""
    datasets = {run.about["dataset"] for run in study.runs}
    fitting = [table for table in study.tables if not table.datasets or datasets & set(table.datasets)]
    grids = [_paper_grid(study, table, True) for table in fitting]
    if study.tables and not fitting:
        grids.append(_paper_grid(study, study.tables[0], False))
        grids[0].title = "The paper's columns"
    return grids


def _tests(study: Study, tests: Sequence[Contrast]) -> Grid:
    rows = []
    for test in tests:
        figures = ["n/a"] * 4
        if (gap := test.difference) and test.corrected is not None:
            figures = [f"{gap.mean:+.4f}", f"{gap.low:+.4f} to {gap.high:+.4f}"]
            figures += ["< 0.001" if p < 0.001 else f"{p:.3f}" for p in (gap.p, test.corrected)]
        rows.append([test.label, heading(study.task, test.metric), str(test.pairs), *figures, test.finding])
    caption = TESTS.format(against=study.against, count=sum(test.difference is not None for test in tests))
    header = ["", "Figure", "Pairs", "Difference", "95% interval", "p", "Corrected p", "Finding"]
    return Grid(f"Paired tests against {study.against}", caption, header, rows, [])


def _some(names: Sequence[str]) -> str:
    return "; ".join(names[:MOST_NAMED]) + (f"; and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else "")


def _verdict(study: Study, tests: Sequence[Contrast]) -> str:
    if not tests:
        return "There is one variant, and so nothing to test it against."
    sentences = []
    for metric in dict.fromkeys(test.metric for test in tests):
        by_finding: dict[str, list[str]] = {}
        for test in (test for test in tests if test.metric == metric):
            by_finding.setdefault(test.finding, []).append(test.label)
        found = ". ".join(f"{finding.capitalize()}: {_some(labels)}" for finding, labels in sorted(by_finding.items()))
        if list(by_finding) == ["within noise"]:
            found = "Every difference is within noise"
        sentences.append(f"{heading(study.task, metric)}, against {study.against}. {found}.")
    pairs = {test.pairs for test in tests if test.difference}
    return " ".join([*sentences, *(caveat for seeds, caveat in FEW_SEEDS.items() if seeds in pairs)])


def _notes(study: Study, tests: Sequence[Contrast]) -> list[str]:
    """The runs' notes, with their variants unless all have them; then what is missing."""
    holders: dict[str, dict[str, None]] = {}
    present = {label: runs for label, runs in study.variants.items() if runs}
    for label, runs in present.items():
        for run in runs:
            optimistic = ["There is no test split. These are validation's figures, which are optimistic."]
            skipped = [f"{len(run.about['skipped'])} videos were left out."] if run.about.get("skipped") else []
            for note in (*run.about["notes"], *skipped, *optimistic * (run.split == "val")):
                holders.setdefault(note, {})[label] = None
    notes = [note if len(own) == len(present) else f"{note} ({_some(list(own))})" for note, own in holders.items()]
    for lost in study.missing:
        status = "has not run." if lost.failure is None else f"FAILED: {lost.failure}"
        notes.append(f"{lost.label}, seed {lost.seed}, {status}")
    obstacles: dict[str, dict[str, None]] = {}
    for test in (test for test in tests if test.obstacle):
        obstacles.setdefault(test.obstacle, {})[test.label] = None
    return [*notes, *(f"Not tested: {_some(list(labels))}. {why}" for why, labels in obstacles.items())]


def view(study: Study, tests: Sequence[Contrast]) -> Comparison:
    runs, task = study.runs, study.task
    protocols = sorted({run.about["protocol"] for run in runs})
    about = {
        "recipe": study.name,
        "dataset": ", ".join(sorted({run.about["dataset"] for run in runs})),
        "simulated": any(run.about["simulated"] for run in runs),
        "protocol": " and ".join(protocols),
        "seeds": sorted({run.seed for run in runs}),
        "notes": _notes(study, tests),
        "runs": [str(run.path) for run in runs],
    }
    low, high = (extreme(run.counts["groups"] for run in runs) for extreme in (min, max))
    scope = f"{len(runs)} run{'s' * (len(runs) > 1)}, each scored on {low:,}{f' to {high:,}' * (high > low)} groups."
    caption = "Mean ± standard deviation over the seeds. Controls never look at the data."
    grids = [_grid(study, "Results", caption, {name: (key, 1) for key, name in HEADLINE[task].items()})]
    grids += [_tests(study, tests)] if tests else []
    published = {name: (key, 1.0) for key, name in PAPER[task].items()}
    grids += _paper_grids(study) or [_grid(study, "The papers' metrics", "As the papers compute them.", published)]
    return Comparison(about, scope, _verdict(study, tests), grids)
