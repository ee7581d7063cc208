"""The pictures of a video run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from roadrisk.datamodules.video.clock import GAP_S
from roadrisk.metrics.anticipation import Frames, video_controls
from roadrisk.metrics.ranking import Curve, plain_curve
from roadrisk.metrics.saliency import Stills
from roadrisk.reports.plotting import BLUE, DARK, GREEN, GREY, ORANGE, RED, WIDTH, History, by_epoch, roc_points

if TYPE_CHECKING:  # Scores without their videos are drawn without loading a decoder.
    from roadrisk.datamodules.video.corpus import Video

T = TypeVar("T")
CONTROLS = (DARK, GREY, ORANGE, GREEN)
SAMPLES, STRIP = 6, 7
BY_EPOCH = {
    "Loss": {"train/risk_loss": "training", "val/loss": "validation"},
    "Validation AUC": {"val/auc": "auc", "val/auc_matched": "auc_matched"},
    "Validation, at the threshold": {"val/precision": "precision", "val/recall": "recall"},
    "Focal loss": {"train/focal_loss": "training"},
    "Gaze loss (KL)": {"train/gaze_loss": "training"},
}


def _short(name: str, length: int) -> str:
    return name if len(name) <= length else "…" + name[1 - length :]


def scorers_curves(frames: Frames) -> dict[str, Curve]:
    """Of the model and each control, where the data has both classes."""
    imminent, normal = frames.timeline.imminent, frames.timeline.normal
    scorers = {"model": frames.column("risk")} | video_controls(frames) if imminent.any() and normal.any() else {}
    return {name: plain_curve(risk[imminent], risk[normal]) for name, risk in scorers.items()}


def curves(scorers: Mapping[str, Curve]) -> Figure:
    figure = Figure((WIDTH, 4))
    roc, pr = figure.subplots(1, 2)
    for (name, curve), colour in zip(scorers.items(), (BLUE, *CONTROLS), strict=True):
        found, false = curve.positives.cumsum(), (curve.above + curve.tied)[:, 0]
        recall = np.append(0, found / found[-1])
        style = {"color": colour, "linewidth": 2.2 if name == "model" else 1, "zorder": 3 if name == "model" else 2}
        label = name.replace("_", " ")
        roc.plot(*roc_points(curve), label=f"{label} ({curve.auc()[0]:.2f})", **style)
        precision = found / (found + false)
        pr.step(recall, [precision[0], *precision], label=f"{label} ({curve.ap()[0]:.2f})", **style)
    roc.set(title="ROC (AUC)", xlabel="share of normal frames with an alarm", ylabel="recall")
    pr.set(title="Precision and recall (AP)", xlabel="recall", ylabel="precision", ylim=(0, 1.03))
    roc.legend(loc="lower right")
    pr.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def _spread(names: Sequence[T], count: int) -> list[T]:
    return [names[i] for i in np.linspace(0, len(names) - 1, min(count, len(names))).round().astype(int)]


def chosen_samples(table: pl.DataFrame, count: int) -> list[str]:
    """Spread evenly, a third of them without an accident."""
    samples = table.group_by("sample").agg(accident=pl.col("accident_s").is_not_null().any()).sort("sample")
    crashes, quiet = (samples.filter(accident=kind)["sample"].to_list() for kind in (True, False))
    chosen = _spread(crashes, count - min(count // 3, len(quiet)))
    return chosen + _spread(quiet, count - len(chosen))


def risk_over_time(table: pl.DataFrame, videos: Mapping[str, Video]) -> Figure:
    """Below a strip of each video's frames, where there are videos."""
    chosen, heights = chosen_samples(table, SAMPLES), [1, 1.6] if videos else [1.6]
    lines, each = -(-len(chosen) // 2), len(heights)
    figure = Figure((WIDTH, sum(heights) * lines + 0.3))
    grid = figure.subplots(each * lines, 2, height_ratios=heights * lines, squeeze=False)
    for axes in grid.flat:
        axes.set_axis_off()
    for i, name in enumerate(chosen):
        top, axes = grid[i // 2 * each, i % 2], grid[(i // 2 + 1) * each - 1, i % 2]
        rows = table.filter(sample=name)
        times = rows["time_s"].to_numpy()
        limits = times[0], max(times[-1], rows["accident_s"].to_numpy()[-1], times[0] + 0.1) + 0.05
        if video := videos.get(rows["video"][0]):
            middles = np.linspace(*limits, 2 * STRIP + 1)[1::2]
            top.imshow(np.hstack([video.frame_at(time_s) for time_s in middles]), aspect="auto")
        top.set_title(_short(name, 60))
        axes.set_axis_on()
        gaps = (rows["time_s"].diff() - rows["time_s"].diff().median() > GAP_S).arg_true().to_numpy().astype(int)
        at, risk, threshold = np.insert(rows["time_s", "risk", "threshold"].to_numpy(), gaps, np.nan, axis=0).T
        axes.plot(at, risk, color=BLUE, label="risk")
        axes.plot(at, threshold, ":", color=DARK, label="threshold")
        for column, colour in (("onset_s", ORANGE), ("accident_s", RED)):
            if marks := rows[column].drop_nulls().unique().to_list():
                axes.vlines(marks, 0, 1, colour, label=column.removesuffix("_s"))
        axes.set(xlim=limits, ylim=(-0.02, 1.02), xlabel="seconds")
    figure.legend(*grid[each - 1, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _overlay(axes: Axes, frame: np.ndarray, heat: np.ndarray) -> None:
    heat = heat / max(float(heat.max()), 1e-12)
    axes.imshow(frame, extent=(0, 1, 0, 1), aspect="auto")
    axes.imshow(heat, "inferno", alpha=0.6 * heat, extent=(0, 1, 0, 1), interpolation="bilinear", aspect="auto")
    axes.set(xticks=[], yticks=[])


def gaze(stills: Sequence[Stills]) -> Figure:
    stills = _spread(stills, SAMPLES)
    figure = Figure((WIDTH, 3.2))
    grid = figure.subplots(2, SAMPLES)
    for column, still in zip(grid.T, stills, strict=False):
        assert still.gaze is not None
        i = max(len(still.frames) - 2, 0)
        for axes, heat in zip(column, (still.gaze, still.predicted), strict=True):
            _overlay(axes, still.frames[i], heat[i])
        column[0].set_title(f"{_short(still.video, 20)}\n{still.time_s[i]:.1f} s")
    for axes in grid[:, len(stills) :].flat:
        axes.set_axis_off()
    grid[0, 0].set_ylabel("true")
    grid[1, 0].set_ylabel("predicted")
    return figure


def risk_maps(stills: Sequence[Stills]) -> Figure:
    stills = _spread(sorted(stills, key=lambda still: np.isnan(still.lead_s[-1])), SAMPLES)
    figure = Figure((WIDTH, 1.5 * len(stills) + 0.3))
    grid = figure.subplots(len(stills), max(len(still.frames) for still in stills), squeeze=False)
    for row, still in zip(grid, stills, strict=True):
        for axes in row[len(still.frames) :]:
            axes.set_axis_off()
        for i, (axes, lead_s) in enumerate(zip(row, still.lead_s, strict=False)):
            _overlay(axes, still.frames[i], still.predicted[i])
            when = f"{lead_s:.1f} s before" if lead_s > 0 else f"at {still.time_s[i]:.1f} s"
            axes.set_title(f"{when}, risk {still.risk[i]:.2f}", fontsize=9)
        row[0].set_ylabel(_short(still.video, 16))
    return figure


def draw(
    table: pl.DataFrame, history: History, stills: Sequence[Stills], videos: Mapping[str, Video]
) -> dict[str, Figure]:
    """Every picture that this run has the data for."""
    frames = Frames(table)
    figures = {"risk": risk_over_time(frames.table, videos)}
    if scorers := scorers_curves(frames):
        figures["curves"] = curves(scorers)
    if history:
        figures["training"] = by_epoch(history, BY_EPOCH)
    if with_gaze := [still for still in stills if still.gaze is not None]:
        figures["gaze"] = gaze(with_gaze)
    if stills and stills[0].maps_risk:
        figures["risk_maps"] = risk_maps(stills)
    return figures
