"""The pictures of a severity run."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from roadrisk.metrics.ranking import Curve, plain_curve
from roadrisk.metrics.severity import Rows, calibration_bins
from roadrisk.reports.plotting import BLUE, GREEN, GREY, ORANGE, WIDTH, History, by_epoch, roc_points, short

BY_EPOCH = {
    "Loss": {"train/loss": "training", "val/loss": "validation"},
    "Training accuracy": {"train/accuracy": "of the likeliest class"},
    "Validation AUC": {"val/auc": "macro AUC"},
    "Validation, by the class rule": {"val/accuracy": "accuracy", "val/macro_f1": "macro F1"},
}
SCREENING = {
    "mutual_information": ("Mutual information (nats)", BLUE),
    "pearson": ("Pearson", ORANGE),
    "spearman": ("Spearman", GREEN),
}
MOST_BARS = 40


def class_curves(rows: Rows) -> dict[int | None, Curve]:
    """Each class that can be ranked against the rest, and under None all of them pooled."""
    hot, p = np.eye(len(rows.classes), dtype=bool)[rows.label], rows.probabilities
    ranked = [k for k, is_it in enumerate(hot.T) if is_it.any() and not is_it.all()]
    return {**{k: plain_curve(p[hot[:, k], k], p[~hot[:, k], k]) for k in ranked}, None: plain_curve(p[hot], p[~hot])}


def quality(rows: Rows) -> Figure:
    figure = Figure((WIDTH, 3.7))
    roc, calibration, confusion = figure.subplots(1, 3)
    size, names = len(rows.classes), [short(name, 20) for name in rows.classes]
    curves = class_curves(rows)
    for index, name in enumerate(names):
        p, is_it = rows.probabilities[:, index], rows.label == index
        if curve := curves.get(index):
            roc.plot(*roc_points(curve), color=f"C{index}", label=f"{name} ({curve.auc()[0]:.2f})")
        bins = pl.DataFrame({"bin": calibration_bins(p), "p": p, "seen": is_it}).group_by("bin").mean().sort("bin")
        calibration.plot(bins["p"], bins["seen"], ".-", color=f"C{index}", label=name)
    micro = curves[None]
    roc.plot(*roc_points(micro), "--", color="black", label=f"micro-averaged ({micro.auc()[0]:.2f})")
    for axes, label in ((roc, "chance (0.50)"), (calibration, "perfect")):
        axes.plot([0, 1], [0, 1], ":", color=GREY, label=label)
        # Named outright, or a class that starts with an underscore would be left out.
        axes.legend(axes.lines, [line.get_label() for line in axes.lines], loc="lower right", fontsize=8)
    roc.set(title="ROC, each class against the rest", xlabel="false-positive rate", ylabel="recall")
    calibration.set(title="Calibration, by tenths of the rows", xlabel="predicted probability", ylabel="observed share")

    counts = np.bincount(rows.label * size + rows.predicted, minlength=size**2).reshape(size, size)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    confusion.imshow(shares, "Blues", vmin=0, vmax=1)
    for (row, column), count in np.ndenumerate(counts):
        share = shares[row, column]
        text, colour = f"{count:,}\n{share:.0%}", "white" if share > 0.6 else "black"
        confusion.text(column, row, text, ha="center", va="center", color=colour, size=min(9, 45 / size))
    confusion.set(title="Confusion", xlabel="predicted", ylabel="true")
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if size * max(map(len, names)) > 32 else {}
    confusion.set_xticks(range(size), names, **slant)
    confusion.set_yticks(range(size), names)
    return figure


def screening_bars(screening: pl.DataFrame) -> Figure:
    ranked = screening.sort("mutual_information").fill_null(0).tail(MOST_BARS)
    figure = Figure((WIDTH, 0.8 + 0.2 * len(ranked)))
    for axes, (column, (title, colour)) in zip(figure.subplots(1, 3, sharey=True), SCREENING.items(), strict=True):
        axes.barh(range(len(ranked)), ranked[column], color=colour)
        axes.set_yticks(range(len(ranked)), [short(title) for title in ranked["title"]])
        axes.set(title=title, ylim=(-0.6, len(ranked) - 0.4))
    return figure


def draw(table: pl.DataFrame, history: History, screening: pl.DataFrame | None) -> dict[str, Figure]:
    figures = {"quality": quality(Rows(table))}
    if history:
        figures["training"] = by_epoch(history, BY_EPOCH)
    if screening is not None:
        figures["screening"] = screening_bars(screening)
    return figures
