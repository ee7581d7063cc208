"""The pictures of how a severity model was fitted, after those of the CNN-XGBoost paper."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from roadrisk.reports.plotting import BLUE, GREY, ORANGE, RED, WIDTH, short

MOST_BARS = 20


def principal_components(pca: Mapping[str, Any]) -> Figure:
    """Fig. 2, and the ranking."""
    components, ranked = pl.DataFrame(pca["components"]), pca["ranking"][:MOST_BARS][::-1]
    figure = Figure((WIDTH, max(3, 0.8 + 0.17 * len(ranked))))
    scree, total, ranking = figure.subplots(1, 3)
    number, kept = np.arange(len(components)) + 1, pca["kept"]
    for axes, values in ((scree, components["eigenvalue"]), (total, 100 * components["cumulative"])):
        axes.plot(number, values, ".-", color=GREY)
        axes.plot(number[:kept], values[:kept], ".-", color=BLUE, label=f"the {kept} kept")
        axes.set(xlabel="component", ylim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    total.axhline(100 * pca["variance"], linestyle=":", color=RED)
    scree.set(title="Scree plot", ylabel="eigenvalue")
    scree.legend()
    total.set(title="Cumulative variance", ylabel="%")
    colours = [BLUE if row["used"] else GREY for row in ranked]
    ranking.barh(range(len(ranked)), [row["score"] for row in ranked], color=colours)
    ranking.set_yticks(range(len(ranked)), [short(row["title"]) for row in ranked])
    ranking.set(title="Composite score", ylim=(-0.6, len(ranked) - 0.4))
    return figure


def grid(search: Mapping[str, Any]) -> Figure:
    """Fig. 7."""
    results = pl.DataFrame(search["results"], infer_schema_length=None).with_row_index("number", 1)
    chosen, figure = results.filter(**search["chosen"]), Figure((WIDTH, 3))
    left, right = figure.subplots(1, 2)
    for axes, column, title in ((left, "accuracy", "Accuracy"), (right, "log_loss", "Log loss")):
        axes.plot(results["number"], results[column], ".-", color=BLUE, linewidth=0.5)
        axes.axvline(chosen["number"][0], linestyle=":", color=RED, label="chosen")
        axes.set(title=f"{title}, cross-validated", xlabel="combination")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend()
    return figure


def boosting(folds: Sequence[Mapping[str, Any]]) -> Figure:
    """Fig. 11, with a line per fold."""
    figure = Figure((WIDTH, 3))
    axes = figure.subplots()
    for losses in folds:
        for split, label, colour in (("train", "training", BLUE), ("val", "validation", ORANGE)):
            axes.plot(np.arange(len(losses[split])) + 1, losses[split], color=colour, label=label)
        axes.axvline(losses["rounds"], linestyle=":", color=GREY, label="the last round kept")
    axes.set(title="Loss of the trees, before calibration", xlabel="round")
    axes.legend(handles=axes.lines[:3])
    return figure


def sizes(points: Sequence[Mapping[str, Any]]) -> Figure:
    """Fig. 10."""
    rows, figure = pl.DataFrame(points, schema_overrides={"val_auc": pl.Float64}), Figure((WIDTH, 3))
    accuracy, auc = figure.subplots(1, 2)
    accuracy.plot(rows["rows"], rows["train_accuracy"], ".-", color=BLUE, label="training")
    for axes, title, column, control, name in (
        (accuracy, "Accuracy", "val_accuracy", rows["val_majority"][0], "the commonest class"),
        (auc, "Macro AUC", "val_auc", 0.5, "chance"),
    ):
        axes.plot(rows["rows"], rows[column], ".-", color=ORANGE, label="validation")
        axes.axhline(control, linestyle=":", color=GREY, label=name)
        axes.set(title=title, xlabel="training rows", xscale="log")
        axes.set_xticks(rows["rows"], [f"{count:,}" for count in rows["rows"]])
        axes.minorticks_off()
        axes.legend()
    return figure


def draw(findings: Sequence[Mapping[str, Any]]) -> dict[str, Figure]:
    """From what each fold's fitting found."""
    first = findings[0] if findings else {}
    kinds: dict[str, Any] = {"pca": principal_components, "grid_search": grid, "sizes": sizes}
    figures = {name: figure(first[name]) for name, figure in kinds.items() if name in first}
    return figures | ({"boosting": boosting([fold["boosting"] for fold in findings])} if "boosting" in first else {})
