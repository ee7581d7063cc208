"""The metrics and report of predictions whose data and model are not at hand, measured as a run's own are."""

from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from roadrisk.analysis.score.arrays import read_arrays
from roadrisk.analysis.score.tables import RISK, Columns, class_columns, read_frames, read_records
from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.metrics import anticipation_results, severity
from roadrisk.metrics.anticipation import Frames, best_threshold
from roadrisk.reports import anticipation_figures, anticipation_view, page, plotting, severity_figures, severity_view
from roadrisk.reports.tables import View
from roadrisk.reports.terminal import show

UNSEEN = "These scores were made elsewhere. Nothing here shows whether their model saw test data or later frames."
USUAL_THRESHOLD = 0.5


def _measure(table: pl.DataFrame) -> tuple[dict[str, Any], View, dict[str, Figure]]:
    if "risk" in table.columns:
        metrics = anticipation_results.score_table(table)
        figures = anticipation_figures.draw(table.filter(split=metrics["split"]), [], [], {})
        return metrics, anticipation_view.view(metrics), figures
    metrics = severity.score_table(table)
    return metrics, severity_view.view(metrics), severity_figures.draw(table.filter(split=metrics["split"]), [], None)


def write_results(table: pl.DataFrame, about: dict[str, Any], folder: RunFolder) -> tuple[dict[str, Any], View]:
    """`about` is their provenance."""
    with plotting.style():
        metrics, view, figures = _measure(table)
        pictures = plotting.as_png(figures, about)
    html = page.render(view.template, pictures, about=about, view=view)
    stored = metrics | {"provenance": about}
    folder.write_all({"predictions.parquet": table, "metrics.json": stored, "report.html": html})
    return metrics, view


def _read(path: Path, fps: float | None, classes: str | None) -> tuple[pl.DataFrame, list[str]]:
    if not path.is_file():
        inside = ", such as its predictions.parquet" if (path / "predictions.parquet").is_file() else ""
        raise UserError(f"{path}: {f'is a folder. Give a file{inside}' if path.is_dir() else 'no such file'}.")
    if path.suffix.lower() in (".npy", ".pkl", ".pickle", ".pt", ".pth"):
        raise UserError(f"{path}: is not read. Save numpy.savez(FILE, scores=..., labels=..., toa=...), or a table.")
    if path.suffix.lower() == ".npz":
        return read_arrays(path, fps)
    columns = Columns(path)
    if columns.name(*RISK) and columns.name("video", "sample", "time_s", "frame"):
        return read_frames(columns, fps), columns.notes
    if class_columns(columns):
        return read_records(columns, classes), columns.notes
    raise UserError(
        f"{path}: needs the columns video, time_s, risk and accident_s for video, or label and a p_<class> for each "
        f"class for severity. Found: {', '.join(columns.names)[:300]}."
    )


def _with_threshold(table: pl.DataFrame, given: float | None) -> tuple[pl.DataFrame, list[str]]:
    """One that was chosen on the test rows would flatter the model."""
    if given is not None:
        return table.with_columns(threshold=given), []
    if "threshold" in table.columns:
        return table, []
    threshold, why = USUAL_THRESHOLD, "since the file has no thresholds and no validation rows"
    if len(val := table.filter(split="val")):
        frames = Frames(val)
        threshold, why = best_threshold(frames, frames.column("risk")), "which has the best F1 on the validation rows"
    return table.with_columns(threshold=threshold), [f"An alarm is a risk of {threshold:.3g} or more, {why}."]


def score_file(path: Path, out: Path, fps: float | None, threshold: float | None, classes: str | None) -> None:
    table, notes = _read(path, fps, classes)
    of_the_other_task = {"classes": classes} if "risk" in table.columns else {"fps": fps, "threshold": threshold}
    for flag in (flag for flag, value in of_the_other_task.items() if value is not None):
        raise UserError(f"--{flag}: does not apply to the kind of predictions in {path}.")
    if "risk" in table.columns:
        table, chosen = _with_threshold(table, threshold)
        notes += chosen
    about: dict[str, Any] = {"recipe": "Scores", "dataset": path.name, "simulated": None, "protocol": "unknown"}
    about |= {"notes": [UNSEEN, *notes], **({"fps": fps} if fps else {})}
    _, view = write_results(table, about, RunFolder(out))
    show(view, about["notes"])
    say(f"Report: {out / 'report.html'}")
