"""The pictures of a severity run."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from callbacks.metrics.ranking import plain_curve
from callbacks.metrics.severity import Rows, calibration_bins
from experiments.reports.plotting import BLUE, GREEN, GREY, ORANGE, WIDTH, History, by_epoch, roc_points

BY_EPOCH = {
    "Loss": {"train/loss": "training", "val/loss": "validation"},
    "Validation AUC": {"val/auc": "macro AUC"},
    "Validation, by the class rule": {"val/accuracy": "accuracy", "val/macro_f1": "macro F1"},
}
SCREENING = {
    "mutual_information": ("Mutual information (nats)", BLUE),
    "pearson": ("Pearson", ORANGE),
    "spearman": ("Spearman", GREEN),
}


def quality(rows: Rows) -> Figure:
    figure = Figure((WIDTH, 3.7))
    roc, calibration, confusion = figure.subplots(1, 3)
    for index, name in enumerate(rows.classes):
        p, is_it = rows.probabilities[:, index], rows.label == index
        if is_it.any() and not is_it.all():
            curve = plain_curve(p[is_it], p[~is_it])
            roc.plot(*roc_points(curve), color=f"C{index}", label=f"{name} ({curve.auc()[0]:.2f})")
        bins = pl.DataFrame({"bin": calibration_bins(p), "p": p, "seen": is_it}).group_by("bin").mean().sort("bin")
        calibration.plot(bins["p"], bins["seen"], ".-", color=f"C{index}", label=name)
    for axes, label in ((roc, "class shares (0.50)"), (calibration, "perfect")):
        axes.plot([0, 1], [0, 1], ":", color=GREY, label=label)
        axes.legend(loc="lower right")
    roc.set(title="ROC, each class against the rest", xlabel="false-positive rate", ylabel="recall")
    calibration.set(title="Calibration, by tenths of the rows", xlabel="predicted probability", ylabel="observed share")

    size = len(rows.classes)
    counts = np.bincount(rows.label * size + rows.predicted, minlength=size**2).reshape(size, size)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    confusion.imshow(shares, "Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        share = shares[row, column]
        confusion.text(
            column, row, f"{count:,}\n{share:.0%}", ha="center", va="center", color="white" if share > 0.6 else "black"
        )
    confusion.set(title="Confusion", xlabel="predicted", ylabel="true")
    confusion.set_xticks(range(size), rows.classes)
    confusion.set_yticks(range(size), rows.classes)
    return figure


def screening_bars(screening: pl.DataFrame) -> Figure:
    ranked = screening.sort("mutual_information").fill_null(0)
    figure = Figure((WIDTH, 0.8 + 0.2 * len(ranked)))
    for axes, (column, (title, colour)) in zip(figure.subplots(1, 3, sharey=True), SCREENING.items(), strict=True):
        axes.barh(ranked["title"], ranked[column], color=colour)
        axes.set(title=title, ylim=(-0.6, len(ranked) - 0.4))
    return figure


def draw(table: pl.DataFrame, history: History, screening: pl.DataFrame | None) -> dict[str, Figure]:
    figures = {"quality": quality(Rows(table))}
    if history:
        figures["training"] = by_epoch(history, BY_EPOCH)
    if screening is not None:
        figures["screening"] = screening_bars(screening)
    return figures
