"""The metrics of the published tables, as the evaluators of CAP, UString, DAD and DRIVE compute them.

Their faults are kept, because the point is to compare with those tables. Each loop over thresholds is a
sort and a cumulative sum here. A clip is a sample, and its accident is the first one in it.
"""

import numpy as np

from roadrisk.core.arrays import Floats, Mask
from roadrisk.metrics.anticipation import Frames, running_max
from roadrisk.metrics.ranking import plain_curve

DAD_SCALE_S = 5.0
DRIVE_THRESHOLDS = np.array([1e-6, *np.arange(1, 10) * 0.1, 1 - 1e-6])
SWEPT = ("ap", "mtta", "tta_r80", "tta_r50")


def _at_least(scores: Floats, thresholds: Floats, mass: Floats | None = None) -> Floats:
    """The number, or the total mass, of the scores that reach each threshold."""
    order = np.argsort(-scores)
    count = np.searchsorted(-scores[order], -thresholds, side="right")
    return count.astype(float) if mass is None else np.append(0, mass[order].cumsum())[count]


def _by_recall(recall: Floats, *columns: Floats) -> list[Floats]:
    """Each distinct recall with each column's maximum there; at the highest, the lowest threshold's values."""
    order = np.argsort(recall, kind="stable")
    levels, first = np.unique(recall[order], return_index=True)
    return [levels, *(np.maximum.reduceat(column[order][: first[-1] + 1], first) for column in columns)]


def _trapezoids(recall: Floats, precision: Floats) -> float:
    return float(precision[0] * recall[0] + np.trapezoid(precision, recall))


class Clips:
    def __init__(self, frames: Frames, risk: Floats) -> None:
        self.risk, self.clip, self.time_s = risk, frames.sample, frames.timeline.time_s
        self.starts = np.flatnonzero(np.diff(self.clip, prepend=-1))
        self.length = np.diff(self.starts, append=len(risk))
        self.index = np.arange(len(risk)) - self.starts[self.clip]
        self.accident_s = np.fmin.reduceat(frames.timeline.accident_s, self.starts)
        self.positive = ~np.isnan(self.accident_s)
        self.both_classes = self.positive.any() and not self.positive.all()
        self.after = np.round(self.time_s - self.accident_s[self.clip], 6) >= 0
        self.before = self.positive[self.clip] & ~self.after
        self.tau = np.bincount(self.clip, self.before)
        self.seconds = self.length * frames.period_s
        self.so_far = running_max(risk, self.clip)

    def peak(self, rows: Mask) -> Floats:
        return np.maximum.reduceat(np.where(rows, self.risk, -1), self.starts)

    def sweep(self, window: Mask, thresholds: Floats, scale: Floats, *, keep_empty: bool) -> dict[str, float]:
        """Clip-level AP, and earliness as a share of the time before the accident, times `scale`."""
        peak = self.peak(window)
        found, flagged = _at_least(peak[self.positive], thresholds), _at_least(peak, thresholds)
        per_frame = (scale / np.maximum(self.tau, 1))[self.clip][self.before]
        early = _at_least(self.so_far[self.before], thresholds, per_frame) / np.where(found > 0, found, np.nan)
        keep = (found > 0) | keep_empty
        if not found.any():
            return dict.fromkeys(SWEPT, np.nan)
        with np.errstate(invalid="ignore"):
            found, flagged, early = found[keep], flagged[keep], early[keep]
            recall, precision, tta = _by_recall(found / self.positive.sum(), found / flagged, early)
        return {
            "ap": _trapezoids(recall, precision) if self.both_classes else np.nan,
            "mtta": float(tta.mean()),
            "tta_r80": float(tta[np.argmin(np.abs(recall - 0.8))]),
            "tta_r50": float(tta[np.argmin(np.abs(recall - 0.5))]),
        }

    def stepped(self, step: float) -> dict[str, float]:
        """UString's evaluator at a step of 0.001, and CAP's at 0.1."""
        window = ~self.after
        thresholds = np.arange(max(self.risk[window].min(initial=1.0), 0), 1.0, step)
        return self.sweep(window, thresholds, self.seconds, keep_empty=False)

    def dad(self) -> dict[str, float]:
        """DAD's evaluator, which needs the accident on the same frame of every clip."""
        taus = np.unique(self.tau[self.positive])
        if len(taus) != 1:
            return dict.fromkeys(SWEPT, np.nan)
        window = self.index < taus[0]
        thresholds = np.unique(self.risk[window & (self.risk > 0)])
        return self.sweep(window, thresholds, np.full(len(self.tau), DAD_SCALE_S), keep_empty=True)

    def tta(self, threshold: float) -> float:
        """True seconds from the first alarm. A late alarm counts 0, and a miss is left out."""
        first = np.minimum.reduceat(np.where(self.risk >= threshold, self.time_s, np.inf), self.starts)
        leads = (self.accident_s - first)[self.positive & np.isfinite(first)]
        return float(leads.clip(0).mean()) if leads.size else np.nan

    def drive(self) -> dict[str, float]:
        """Detection, not anticipation: frames from the accident on against all frames of negative clips."""
        positive, negative = self.risk[self.after], self.risk[~self.positive[self.clip]]
        if not (positive.size and negative.size):
            return dict.fromkeys(("ap", "frame_auc", "precision_0.5", "recall_0.5"), np.nan)
        found, false = (_at_least(scores, DRIVE_THRESHOLDS) for scores in (positive, negative))
        recall, precision = found / len(positive), found / np.maximum(found + false, 1)
        levels, best = _by_recall(recall, precision)
        lowest = int(len(levels) > 1)
        return {
            "ap": _trapezoids(levels[lowest:], best[lowest:]),
            "frame_auc": float(plain_curve(positive, negative).auc()[0]),
            "precision_0.5": float(precision[5]) if found[5] + false[5] else np.nan,
            "recall_0.5": float(recall[5]),
        }


def published_metrics(frames: Frames, risk: Floats) -> dict[str, float]:
    """The unprefixed figures are CAP's, which EAR's tables follow. NaN is undefined."""
    clips = Clips(frames, risk)
    # CAP's AUC takes a positive's maximum from the accident on, and a negative's last frame.
    late = clips.peak(clips.after | (clips.index == clips.length[clips.clip] - 1))
    early = clips.peak(~clips.after)
    late_curve, early_curve = (plain_curve(x[clips.positive], x[~clips.positive]) for x in (late, early))
    others = {
        "ustring": clips.stepped(0.001),
        "dad": clips.dad(),
        "drive": clips.drive(),
        "clip": {"auc": float(early_curve.auc()[0]), "ap": float(early_curve.ap()[0])},
    }
    of_cap = {"auc": float(late_curve.auc()[0]), "tta_0.5": clips.tta(0.5), **clips.stepped(0.1)}
    return of_cap | {f"{source}_{name}": value for source, figures in others.items() for name, value in figures.items()}
