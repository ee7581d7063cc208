"""What all pictures share."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from roadrisk.metrics.ranking import Curve

STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # A dollar sign in a user's name is text.
}
WIDTH = 11
BLUE, ORANGE, RED, GREEN, DARK, GREY = "#1f5fbf", "#e08a00", "#c62828", "#2e9e6b", "#555555", "#aaaaaa"

History = Sequence[Mapping[str, float]]


@contextmanager
def style() -> Iterator[None]:
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def short(text: str, width: int = 32) -> str:
    """A user's name on one line. Its middle goes, since long names often differ only at an end."""
    text, tail = " ".join(text.split()), width // 3
    return text if len(text) <= width else f"{text[: width - tail - 1]}…{text[-tail:]}"


def as_png(figures: Mapping[str, Figure], about: Mapping[str, Any]) -> dict[str, bytes]:
    """With a stamp that stays on a picture when it is copied out of the report."""
    labels = {"simulated data": about["simulated"], "paper protocol": about["protocol"] == "paper"}
    pictures = {}
    for name, figure in figures.items():
        if stamp := ", ".join(label for label, applies in labels.items() if applies):
            figure.suptitle(stamp, x=0.995, ha="right", color=RED, fontsize=8)
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
        pictures[name] = buffer.getvalue()
    return pictures


def by_epoch(history: History, panels: Mapping[str, Mapping[str, str]]) -> Figure:
    """A panel for each title whose columns the history has, with a line per column and fold."""
    rows = pl.DataFrame(history, infer_schema_length=None)
    panels = {title: lines for title, lines in panels.items() if set(lines) <= set(rows.columns)}
    figure = Figure((WIDTH, 3))
    (grid,) = figure.subplots(1, max(1, len(panels)), squeeze=False)
    for axes, (title, lines) in zip(grid, panels.items(), strict=False):
        for (fold,), part in rows.group_by("fold", maintain_order=True):
            for (column, label), colour in zip(lines.items(), (BLUE, ORANGE), strict=False):
                axes.plot(part["epoch"], part[column], ".-", color=colour, label=label if fold == 1 else None)
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend()
    return figure


def roc_points(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    """False-positive rates and recalls of an unweighted curve."""
    found = curve.positives.cumsum()
    rates = np.column_stack([curve.above, curve.above + curve.tied]).ravel() / curve.negatives[0, 0]
    return np.concatenate([[0], rates, [1]]), np.repeat(np.append(0, found / found[-1]), 2)
