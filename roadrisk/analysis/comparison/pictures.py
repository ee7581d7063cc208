"""The pictures of a comparison. For severity they are those of the CNN-XGBoost paper's Figures 10 to 13."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from roadrisk.analysis.comparison.contrasts import LOWER_IS_BETTER, PAPER, Contrast, heading
from roadrisk.analysis.comparison.runs import Run, Study
from roadrisk.analysis.comparison.view import spread
from roadrisk.metrics.ranking import plain_curve
from roadrisk.metrics.severity import Rows
from roadrisk.reports.plotting import BLUE, DARK, GREY, RED, WIDTH, roc_points, short

MOST_CURVES, MOST_ROWS = 10, 60


def _coloured(study: Study) -> Iterator[tuple[str, list[Run], str]]:
    present = [(label, runs) for label, runs in study.variants.items() if runs]
    for number, (label, runs) in enumerate(present[:MOST_CURVES]):
        yield short(label, 40), runs, f"C{number}"


def _legend(figure: Figure, study: Study) -> Figure:
    lines = {label: Line2D([], [], color=colour) for label, _, colour in _coloured(study)}
    title = f"The first {MOST_CURVES}" if len(study.variants) > MOST_CURVES else None
    figure.legend(list(lines.values()), list(lines), loc="outside right center", title=title)
    return figure


def _by_variant(study: Study, rows: int, columns: int) -> tuple[Figure, Any, list[str]]:
    """Panels with a line for each variant."""
    labels = list(study.variants)[:MOST_ROWS]
    figure = Figure((WIDTH, rows * (1.1 + 0.24 * len(labels))))
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False)
    panels[0, 0].set_yticks(range(len(labels)), [short(label, 40) for label in labels])
    panels[0, 0].set_ylim(len(labels) - 0.4, -0.6)
    return figure, panels, labels


def _mark_control(axes: Any, study: Study, metric: str) -> None:
    runs = study.variants[study.against] or study.runs
    means = (spread([run.controls[name].get(metric) for run in runs])[0] for name in runs[0].controls)
    if known := [mean for mean in means if mean is not None]:
        axes.axvline(min(known) if metric in LOWER_IS_BETTER else max(known), linestyle=":", color=RED)
        axes.set_xlabel("dotted: the best control", color=RED)


def tested(study: Study, metrics: Sequence[str], tests: Sequence[Contrast]) -> Figure:
    figure, panels, labels = _by_variant(study, len(metrics), 1 + any(test.difference for test in tests))
    for (runs, *gaps), metric in zip(panels, metrics, strict=True):
        for row, label in enumerate(labels):
            values = [value for run in study.variants[label] if (value := run.figures.get(metric)) is not None]
            runs.plot(values, [row] * len(values), "o", color=BLUE, alpha=0.6)
        _mark_control(runs, study, metric)
        runs.set_title(f"{heading(study.task, metric)} of each run")
        for axes in gaps:
            for test in tests:
                if (gap := test.difference) and test.metric == metric and test.label in labels:
                    colour = DARK if test.finding == "within noise" else BLUE
                    axes.errorbar(gap.mean, labels.index(test.label), xerr=gap.high - gap.mean, fmt="o", color=colour)
            axes.axvline(0, color=GREY)
            axes.set(title=f"Less {short(study.against)}", xlabel="95% interval; grey: within noise")
    return figure


def bars(study: Study) -> Figure:
    """Fig. 13."""
    metrics = list(PAPER[study.task])
    if study.task == "severity":
        trained = any("train_accuracy" in run.figures for run in study.runs)
        metrics = [*["train_accuracy"] * trained, "paper.accuracy", "auc", "paper.f1"]
    figure, panels, labels = _by_variant(study, 1, len(metrics))
    for axes, metric in zip(panels[0], metrics, strict=True):
        for row, label in enumerate(labels):
            mean, deviation, _ = spread([run.figures.get(metric) for run in study.variants[label]])
            if mean is not None:
                axes.barh(row, mean, xerr=deviation, color=BLUE)
        _mark_control(axes, study, metric)
        axes.set_title("Training accuracy" if metric == "train_accuracy" else heading(study.task, metric))
    return figure


def losses(study: Study) -> Figure:
    """Fig. 11."""
    boosted, figure = any("boosting" in run.findings for run in study.runs), Figure((WIDTH, 3.4))
    training, validation, *boosting = figure.subplots(1, 2 + boosted)
    for _, runs, colour in _coloured(study):
        for run in runs:
            for fold in [] if run.history is None else run.history.partition_by("fold"):
                for axes, column in ((training, "train/loss"), (validation, "val/loss")):
                    if column in fold.columns:
                        axes.plot(fold["epoch"], fold[column], ".-", color=colour, linewidth=1, markersize=3)
            if rounds := run.findings.get("boosting"):
                boosting[0].plot(np.arange(len(rounds["val"])) + 1, rounds["val"], color=colour, linewidth=1)
            elif run.history is None and (loss := (run.metrics["val"] or {}).get("log_loss")):
                validation.axhline(loss, linestyle="--", color=colour, linewidth=1)
    titles = {"Training loss": "epoch", "Validation loss": "epoch", "Validation loss, uncalibrated trees": "round"}
    for axes, (title, step) in zip(figure.axes, titles.items(), strict=False):
        axes.set(title=title, xlabel=step)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return _legend(figure, study)


def accuracies(study: Study) -> Figure:
    """Figure 3 of the MobileNetV3-Transformer paper."""
    figure, titles = (
        Figure((WIDTH, 3.4)),
        {"train/accuracy": "Training accuracy", "val/accuracy": "Validation accuracy"},
    )
    for axes, (column, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for _, runs, colour in _coloured(study):
            for history in (run.history for run in runs if run.history is not None and column in run.history):
                for fold in history.partition_by("fold"):
                    axes.plot(fold["epoch"], fold[column], ".-", color=colour, linewidth=1, markersize=3)
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return _legend(figure, study)


def sizes(study: Study) -> Figure:
    """Fig. 10."""
    figure = Figure((WIDTH, 3.4))
    accuracy, auc = figure.subplots(1, 2)
    majority = []
    for _, runs, colour in _coloured(study):
        points = [p | {"step": step} for run in runs for step, p in enumerate(run.findings.get("sizes", [])[::-1])]
        if points:
            means = pl.DataFrame(points, schema_overrides={"val_auc": pl.Float64}).group_by("step").mean().sort("rows")
            accuracy.plot(means["rows"], means["val_accuracy"], ".-", color=colour)
            auc.plot(means["rows"], means["val_auc"], ".-", color=colour)
            majority.append(means["val_majority"][-1])
    accuracy.axhline(np.mean(majority), linestyle=":", color=DARK)
    accuracy.set(title="Validation accuracy (dotted: the commonest class)", xlabel="training rows", xscale="log")
    auc.set(title="Validation AUC, macro", xlabel="training rows", xscale="log")
    for axes in (accuracy, auc):  # Powers of ten would be mathtext, which is off.
        axes.set_xticks(means["rows"], [f"{rows:,.0f}" for rows in means["rows"]])
        axes.minorticks_off()
    return _legend(figure, study)


def roc(study: Study) -> Figure:
    """Fig. 12."""
    figure, names = Figure((8, 4.4)), []
    axes = figure.subplots()

    def plot(label: str, probabilities: np.ndarray, hot: np.ndarray, **style: Any) -> None:
        curve = plain_curve(probabilities[hot], probabilities[~hot])
        axes.plot(*roc_points(curve), linewidth=1, **style)
        names.append(f"{label} ({curve.auc()[0]:.3f})")

    for label, runs, colour in _coloured(study):
        rows = Rows(runs[0].table())
        hot = np.eye(len(rows.classes), dtype=bool)[rows.label]
        plot(label, rows.probabilities, hot, color=colour)
    plot("Control: class shares", np.broadcast_to(hot.mean(axis=0), hot.shape), hot, color=DARK, linestyle=":")
    axes.set(xlabel="false-positive rate", ylabel="recall", aspect="equal")
    figure.legend(axes.lines, names, loc="outside right center")
    return figure


def draw(study: Study, metrics: Sequence[str], tests: Sequence[Contrast]) -> dict[str, Figure]:
    figures = {"tested": tested(study, metrics, tests), "bars": bars(study)}
    shown = [run for _, runs, _ in _coloured(study) for run in runs]
    if any(run.history is not None or "boosting" in run.findings for run in shown):
        figures["losses"] = losses(study)
    if any(run.history is not None and "val/accuracy" in run.history for run in shown):
        figures["accuracies"] = accuracies(study)
    if any("sizes" in run.findings for run in shown):
        figures["sizes"] = sizes(study)
    return figures | ({"roc": roc(study)} if study.task == "severity" else {})
