"""Writing a comparison: its spreadsheets, tables and page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from roadrisk.analysis.comparison import text
from roadrisk.analysis.comparison.figures import check_figures
from roadrisk.analysis.comparison.gathering import Study, differing
from roadrisk.analysis.comparison.pairing import Contrast, contrasts, tested_metrics
from roadrisk.analysis.comparison.pictures import draw
from roadrisk.analysis.comparison.view import spread, view
from roadrisk.core.console import say
from roadrisk.experiments.config import as_text
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.reports import page, plotting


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
        "results.md": text.markdown(shown),
        "results.tex": text.latex(shown),
        "report.html": page.render("analysis/comparison/report.html", pictures, about=shown.about, view=shown),
    }
    RunFolder(out).write_all(files)
    text.show(shown)
    say(f"Report: {out / 'report.html'}")
