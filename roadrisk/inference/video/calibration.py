"""`roadrisk calibrate`: a copy of a run, with the threshold that gives a rate of false alarms on the user's footage."""

import bisect
import json
import shutil
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor

from roadrisk.analysis.score.report import write_results
from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.cache import digest_of
from roadrisk.datamodules.video.decoding import BadVideo, measure
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.inference.video.predictor import VideoPredictor
from roadrisk.inference.video.scores import Footage, score_file
from roadrisk.inference.video.step import Step
from roadrisk.lightning_modules import checkpoints
from roadrisk.lightning_modules.anticipation.base import shifted
from roadrisk.metrics.anticipation import count_alarms
from roadrisk.metrics.intervals import poisson

ENOUGH_ALARMS = 10  # With so many, the true rate is known within a factor of two.
ROUNDING = 1e-6  # Of a score in float32.


class _Levels(Step):
    """Keeps each frame's level: the threshold at which it just raises an alarm, also where the threshold moves.

    The first row is the run's, and the others are its folds' models' own.
    """

    levels: list[np.ndarray]

    def combine(self, logits: Tensor, shifts: Tensor) -> dict[str, Tensor]:
        whole = logits.double().sigmoid().mean(dim=0).logit() - shifts.mean(dim=0)
        self.levels.append(torch.cat([whole[None], logits.double() - shifts]).sigmoid().cpu().numpy())
        return super().combine(logits, shifts)


def _length(hours: float) -> str:
    return f"{hours * 60:.1f} minutes" if hours < 2 else f"{hours:,.1f} hours"


def _check_enough(hours: float, rate: float) -> None:
    if hours * rate < 1:
        raise UserError(
            f"Too little footage for {rate:g} false alarms per hour: in {_length(hours)} not even one would be due. "
            f"Give at least {_length(1 / rate)}, and better {_length(ENOUGH_ALARMS / rate)}, or ask for a higher rate."
        )


def _listed_hours(videos: list[Footage]) -> float:
    try:
        return sum(measure(footage.path, footage.decoder().fps).seconds for footage in videos) / 3600
    except BadVideo:
        return np.inf  # Scoring says what is wrong with it.


def lowest_threshold(levels: pl.DataFrame, period_s: float, allowed: int) -> tuple[float, int]:
    """The threshold on `level` that raises `allowed` alarms at most, and how many it raises.

    It lies halfway between two levels, so that rounding on another machine moves no alarm.
    """
    distinct = np.unique(np.concatenate([levels["level"].to_numpy(), [1.0]]))[::-1]
    candidates = ((distinct[:-1] + distinct[1:]) / 2)[-np.diff(distinct) > 2 * ROUNDING]

    def alarms(threshold: float) -> int:
        return count_alarms(levels.filter(pl.col("level") >= threshold), period_s)

    # Lower down, alarms run into each other and their number falls again. So look no further than the first excess.
    reach = 1
    while reach < len(candidates) and alarms(candidates[reach]) <= allowed:
        reach += max(1, reach // 8)
    within = bisect.bisect_right(candidates, allowed, hi=min(reach + 1, len(candidates)), key=alarms)
    if not within:
        raise UserError("The model gives this footage its highest score too often for any threshold to meet that rate.")
    return float(candidates[within - 1]), alarms(candidates[within - 1])


def _copy_checkpoints(run: RunFolder, folder: RunFolder, threshold: float, digests: list[str]) -> None:
    for path in sorted((run.path / "checkpoints").rglob("*.ckpt")):
        checkpoint = checkpoints.read(path)
        stored = checkpoint["roadrisk"]
        stored["fitted"]["threshold"] = stored["options"]["threshold"] = threshold
        stored["seen"] = sorted({*stored["seen"], *digests})  # Like validation, it must not test this threshold.
        checkpoints.write(folder.path / path.relative_to(run.path), checkpoint)


def _rescore(
    predictor: VideoPredictor, folder: RunFolder, by_fold: list[float], facts: dict[str, Any]
) -> dict[str, Any]:
    """The run's own results, with each fold's model at its new threshold."""
    run, before = predictor.run.path, [module.threshold for module in predictor.modules]
    table = pl.read_parquet(run / "predictions.parquet")
    old, new = (
        table["fold"].replace_strict(range(1, len(x) + 1), x, default=fmean(x)).to_torch() for x in (before, by_fold)
    )
    shift = (torch.tensor(table["threshold"].to_numpy()).logit(1e-12) - old.logit(1e-12)).round(decimals=9)
    table = table.with_columns(threshold=shifted(new, shift).numpy())
    about = json.loads((run / "metrics.json").read_bytes())["provenance"] | {"calibration": facts}
    metrics, _ = write_results(table, about, folder)
    for name in ("splits.json", "history.parquet"):
        if (run / name).exists():
            shutil.copy(run / name, folder.path)
    return metrics


def calibrate(predictor: VideoPredictor, videos: list[Footage], rate: float, out: Path) -> None:
    _check_enough(1.1 * _listed_hours(videos), rate)  # By their headers, before any is decoded.
    step, parts = _Levels(predictor.modules, maps=False), dict[str, np.ndarray]()

    def score(footage: Footage) -> None:
        step.levels = []
        score_file(step, footage)
        parts[footage.name] = np.concatenate(step.levels, axis=1)

    scored = list(predictor.each(videos, score))
    digests, seen = [digest_of(footage.path) for footage in scored], set(predictor.modules[0].seen.names)
    unseen = [footage for footage, digest in zip(scored, digests, strict=True) if digest not in seen]
    period_s = 1 / step.frames.rate
    if known := len(scored) - len(unseen):  # They would give too low a threshold.
        enough = sum(len(footage.scores) for footage in unseen) * period_s / 3600 * rate >= 1
        so = "they are left out" if enough else "new ones may raise more alarms. The others are too short alone"
        predictor.notes.append(f"The model was fitted on {known} of these videos, so {so}.")
        scored = unseen if enough else scored
    scores = pl.concat(footage.scores for footage in scored)
    scores = scores.with_columns(time_s=pl.int_range(pl.len()) * period_s)  # A gap does not end an alarm.
    hours = len(scores) * period_s / 3600
    _check_enough(hours, rate)
    (threshold, alarms), *by_fold = (
        lowest_threshold(scores.with_columns(level=level), period_s, int(hours * rate + 1e-9))
        for level in np.concatenate([parts[footage.name] for footage in scored], axis=1)
    )
    low, high = poisson(alarms, hours)
    if hours * rate < ENOUGH_ALARMS:
        needed = _length(ENOUGH_ALARMS / rate)
        predictor.notes.append(f"TOO LITTLE FOOTAGE to be sure of {rate:g} per hour: that takes about {needed}.")
    facts = {"false_alarms_per_hour": rate, "hours": round(hours, 4), "alarms": alarms, "threshold": threshold}
    facts |= {"at_least_per_hour": round(low, 2), "at_most_per_hour": round(high, 2)}

    config, folder = predictor.run.options(), RunFolder(out)
    config.model = config.model | {"threshold": threshold}
    with folder.claimed(config):
        finished = (predictor.run.path / "metrics.json").exists()
        metrics = _rescore(predictor, folder, [found for found, _ in by_fold], facts) if finished else None
        _copy_checkpoints(predictor.run, folder, threshold, digests)
    print(
        f"Threshold {threshold:.4f}: {alarms} false alarms in {_length(hours)}, which is {alarms / hours:.1f} per hour "
        f"(95%: {low:.1f} to {high:.1f})."
    )
    # With text, gaze or later frames, the run's own scores are not those that the threshold is for.
    if metrics and not predictor.tested_with and (warned := metrics[metrics["split"]]["accidents_warned"]) is not None:
        print(f"At that rate the model warns of {warned:.0%} of the accidents in its {metrics['split']} split.")
    for note in predictor.notes:
        say(note, "yellow")
    say(f"The calibrated run: {out}")
