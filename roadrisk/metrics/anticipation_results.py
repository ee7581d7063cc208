"""All of metrics.json but its provenance, from a predictions table."""

from typing import Any

import numpy as np
import polars as pl

from roadrisk.metrics import saliency
from roadrisk.metrics.anticipation import Anticipation, Frames, best_threshold, video_controls
from roadrisk.metrics.intervals import bootstrap, poisson
from roadrisk.metrics.layout import head, headline_split, nulls
from roadrisk.metrics.published import published_metrics


def _why_undefined(name: str, frames: Frames) -> str:
    timeline = frames.timeline
    if name == "s_auc" and not np.isnan(frames.column("kl")).all():
        return "no other video has fixations"
    if name in saliency.NAMES:
        return "no gaze maps in this data, or none in the model's training data"
    if not timeline.normal.any():
        return "no normal driving"
    if not timeline.imminent.any():
        return "no frame in the last second before an accident"
    return {
        "auc_matched": "no accident lies as far into its sample as a normal frame does",
        "precision": "no alarm at the stored threshold",
        "lead_s_at_10pct": "no frame between an onset and its accident",
        "false_alarms_per_hour": "no sample has two frames",
    }.get(name, "no frame that long before an accident")


def _why_unpublished(name: str, frames: Frames) -> str:
    accidents = ~np.isnan(frames.timeline.accident_s)
    if not accidents.any():
        return "no sample has an accident"
    if accidents.all() and ("tta" not in name):
        return "every sample has an accident"
    if name.startswith("dad_"):
        return "DAD's evaluator needs one accident frame for all clips, and a positive with the top score"
    return "no frame after an accident" if name == "drive_ap" else "no alarm at the evaluator's thresholds"


def _fixed_thresholds(model: Anticipation) -> dict[str, dict[str, float | None]] | None:
    """Where the threshold moves: the figures if it stood still, at its mean or with the same recall.

    Each fold keeps a threshold of its own, since folds' scores are on different scales.
    """
    frames = model.frames
    imminent, fold = pl.Series(frames.timeline.imminent), "fold" if "fold" in frames.table.columns else pl.lit(1)
    rows = frames.table.with_columns(imminent=imminent, found=imminent & pl.Series(model.alarm), fold=fold)
    if not rows.select((pl.col("threshold").std().over("fold") > 1e-9).any()).item():
        return None
    highest = pl.col("risk").filter("imminent").top_k(pl.col("found").sum()).min().fill_null(1.0)
    mean = pl.col("threshold").mean()
    fixed = rows.select(fixed_at_its_mean=mean.over("fold"), fixed_at_its_recall=highest.over("fold"))
    return {name: nulls(Anticipation(frames, model.risk, fixed[name].to_numpy()).point()) for name in fixed.columns}


def score_table(table: pl.DataFrame) -> dict[str, Any]:
    """Figures for both splits. Intervals, controls and the papers' metrics are those of the headline split."""
    split = headline_split(table)
    by_split = {name: Frames(rows) for (name,), rows in table.group_by("split")}
    models = {name: Anticipation(f, f.column("risk"), f.column("threshold")) for name, f in by_split.items()}
    points = {name: nulls(model.point()) for name, model in models.items()}
    frames, model = by_split[split], models[split]
    count, hours = model.false_alarms
    intervals = bootstrap(model, frames.groups) | {"false_alarms_per_hour": poisson(count, hours) if hours else None}

    controls, published_controls = {}, {}
    for name, risk in video_controls(frames).items():
        # A control gets the best threshold for these very rows, which can only flatter it.
        control = Anticipation(frames, risk, best_threshold(frames, risk), "centre_" if name == "constant" else None)
        controls[name] = nulls(control.point())
        published_controls[name] = nulls(published_metrics(frames, risk))
    published = nulls(published_metrics(frames, model.risk))

    undefined = {
        name: {k: _why_undefined(k, by_split[name]) for k, v in points[name].items() if v is None}
        for name in sorted(points)
    }
    undefined["paper"] = {k: _why_unpublished(k, frames) for k, v in published.items() if v is None}
    return head(split, points) | {
        "intervals": intervals,
        "controls": controls,
        **({"fixed_thresholds": fixed} if (fixed := _fixed_thresholds(model)) else {}),
        "paper": published | {"controls": published_controls},
        "undefined": undefined,
        "counts": {name: count_frames(by_split[name]) for name in sorted(by_split)},
    }


def count_frames(frames: Frames) -> dict[str, int]:
    matched = frames.timeline.imminent & np.isin(frames.position, frames.position[frames.timeline.normal])
    return {
        "videos": frames.table["video"].n_unique(),
        "groups": frames.groups,
        "groups_with_accidents": len(np.unique(frames.group[frames.timeline.imminent])),
        "groups_with_matched_accidents": len(np.unique(frames.group[matched])),
        "samples": int(frames.sample.max()) + 1,
        "imminent_frames": int(frames.timeline.imminent.sum()),
        "normal_frames": int(frames.timeline.normal.sum()),
    }
