"""The pictures of the report and the dashboard, as PNG."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from callbacks.metrics.controls import video_controls
from callbacks.metrics.frames import Frames
from callbacks.metrics.ranking import plain_curve
from datamodules.video.corpus import Video
from datamodules.video.stills import GazeStill

STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # A dollar sign in a video's name is text.
}
WIDTH = 11
MODEL, ACCIDENT = "#1f5fbf", "#c62828"
CONTROLS = ("#555555", "#aaaaaa", "#e08a00", "#2e9e6b")
SAMPLES, STRIP = 6, 7
BY_EPOCH = {
    "Loss": {"train/risk_loss": "training", "val/loss": "validation"},
    "Validation AUC": {"val/auc": "auc", "val/auc_matched": "auc_matched"},
    "Validation, at the threshold": {"val/precision": "precision", "val/recall": "recall"},
    "Gaze loss (KL)": {"train/gaze_loss": "training"},
}


def _short(name: str, length: int) -> str:
    return name if len(name) <= length else "…" + name[1 - length :]


def training(history: Sequence[Mapping[str, float]]) -> Figure:
    rows = pl.DataFrame(history, infer_schema_length=None)
    panels = {title: lines for title, lines in BY_EPOCH.items() if set(lines) <= set(rows.columns)}
    figure = Figure((WIDTH, 3))
    for axes, (title, lines) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True):
        for (fold,), part in rows.group_by("fold", maintain_order=True):
            for (column, label), colour in zip(lines.items(), (MODEL, CONTROLS[2]), strict=False):
                axes.plot(part["epoch"], part[column], ".-", color=colour, label=label if fold == 1 else None)
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend()
    return figure


def curves(frames: Frames) -> Figure:
    figure = Figure((WIDTH, 4))
    roc, pr = figure.subplots(1, 2)
    scorers = {"model": frames.column("risk")} | video_controls(frames)
    for (name, risk), colour in zip(scorers.items(), (MODEL, *CONTROLS), strict=True):
        curve = plain_curve(risk[frames.timeline.imminent], risk[frames.timeline.normal])
        found, above, false = curve.positives.cumsum(), curve.above[:, 0], (curve.above + curve.tied)[:, 0]
        recall = np.append(0, found / found[-1])
        rates = np.column_stack([above, false]).ravel() / curve.negatives[0, 0]
        style = {"color": colour, "linewidth": 2.2 if name == "model" else 1, "zorder": 3 if name == "model" else 2}
        label = name.replace("_", " ")
        roc.plot([0, *rates, 1], np.repeat(recall, 2), label=f"{label} ({curve.auc()[0]:.2f})", **style)
        precision = found / (found + false)
        pr.step(recall, [precision[0], *precision], label=f"{label} ({curve.ap()[0]:.2f})", **style)
    roc.set(title="ROC (AUC)", xlabel="share of normal frames with an alarm", ylabel="recall")
    pr.set(title="Precision and recall (AP)", xlabel="recall", ylabel="precision", ylim=(0, 1.03))
    roc.legend(loc="lower right")
    pr.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def _spread(names: list[str], count: int) -> list[str]:
    return [names[i] for i in np.linspace(0, len(names) - 1, min(count, len(names))).round().astype(int)]


def risk_over_time(table: pl.DataFrame, videos: Mapping[str, Video]) -> Figure:
    samples = table.group_by("sample").agg(accident=pl.col("accident_s").is_not_null().any()).sort("sample")
    crashes, quiet = (samples.filter(accident=kind)["sample"].to_list() for kind in (True, False))
    chosen = _spread(crashes, SAMPLES - min(2, len(quiet)))
    chosen += _spread(quiet, SAMPLES - len(chosen))
    lines = -(-len(chosen) // 2)
    figure = Figure((WIDTH, 2.5 * lines + 0.3))
    grid = figure.subplots(2 * lines, 2, height_ratios=[1, 1.6] * lines, squeeze=False)
    for axes in grid.flat:
        axes.set_axis_off()
    for i, name in enumerate(chosen):
        strip, axes = grid[i // 2 * 2 : i // 2 * 2 + 2, i % 2]
        rows = table.filter(sample=name)
        times, video = rows["time_s"].to_numpy(), videos[rows["video"][0]]
        limits = times[0], max(times[-1], rows["accident_s"].to_numpy()[-1], times[0] + 0.1) + 0.05
        middles = np.linspace(*limits, 2 * STRIP + 1)[1::2]
        strip.imshow(np.hstack([video.frame_at(time_s) for time_s in middles]), aspect="auto")
        strip.set_title(_short(name, 60))
        axes.set_axis_on()
        axes.plot(times, rows["risk"], color=MODEL, label="risk")
        axes.plot(times, rows["threshold"], ":", color=CONTROLS[0], label="threshold")
        for column, colour in (("onset_s", CONTROLS[2]), ("accident_s", ACCIDENT)):
            if marks := rows[column].drop_nulls().unique().to_list():
                axes.vlines(marks, 0, 1, colour, label=column.removesuffix("_s"))
        axes.set(xlim=limits, ylim=(-0.02, 1.02), xlabel="seconds")
    figure.legend(*grid[1, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def gaze(stills: Sequence[GazeStill]) -> Figure:
    stills = stills[:SAMPLES]
    figure = Figure((WIDTH, 4.2))
    grid = figure.subplots(2, len(stills), squeeze=False)
    for column, still in zip(grid.T, stills, strict=True):
        for axes, heat in zip(column, (still.true, still.predicted), strict=True):
            heat = heat / max(float(heat.max()), 1e-12)
            axes.imshow(still.frame, extent=(0, 1, 0, 1))
            axes.imshow(heat, "inferno", alpha=0.75 * heat**0.5, extent=(0, 1, 0, 1), interpolation="bilinear")
            axes.set(xticks=[], yticks=[])
        column[0].set_title(f"{_short(still.video, 20)}\n{still.time_s:.1f} s")
    grid[0, 0].set_ylabel("true")
    grid[1, 0].set_ylabel("predicted")
    return figure


def draw_all(
    table: pl.DataFrame,
    history: Sequence[Mapping[str, float]],
    stills: Sequence[GazeStill],
    videos: Mapping[str, Video],
    stamp: str,
) -> dict[str, bytes]:
    """Every picture that this run has the data for."""
    frames, pictures = Frames(table), {}
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figures = {"risk": risk_over_time(frames.table, videos)}
        if frames.timeline.imminent.any() and frames.timeline.normal.any():
            figures["curves"] = curves(frames)
        if history:
            figures["training"] = training(history)
        if stills:
            figures["gaze"] = gaze(stills)
        for name, figure in figures.items():
            if stamp:
                figure.suptitle(stamp, x=0.995, ha="right", color=ACCIDENT, fontsize=8)
            figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
            pictures[name] = buffer.getvalue()
    return pictures
