"""Predicted against true gaze, per frame. Maps are (N, H, W); KL, CC and SIM are DRIVE's."""

from dataclasses import dataclass

import numpy as np

from roadrisk.core.arrays import Floats
from roadrisk.metrics.ranking import ratio

NAMES = ("kl", "cc", "sim", "s_auc")
FLOOR, EPSILON = 1e-6, 2.2204e-16


@dataclass
class Stills:
    """A few moments of one video, up to its accident if it has one."""

    split: str
    video: str
    time_s: np.ndarray
    lead_s: np.ndarray  # NaN without an accident
    risk: np.ndarray
    frames: np.ndarray
    predicted: np.ndarray
    gaze: np.ndarray | None
    maps_risk: bool  # Otherwise `predicted` is only where the driver will look.


def _flat(maps: np.ndarray) -> Floats:
    return maps.reshape(len(maps), -1).astype(float)


def _distribution(maps: Floats) -> Floats:
    total = maps.sum(axis=1, keepdims=True)
    return np.where(total > 0, ratio(maps, total), 1 / maps.shape[1])


def kl(predicted: np.ndarray, true: np.ndarray) -> Floats:
    """For maps on a scale of 0 to 1: the floor that is added to each pixel depends on it."""
    p, t = (_distribution(_flat(maps) + FLOOR) for maps in (predicted, true))
    return (t * np.log(EPSILON + t / (p + EPSILON))).sum(axis=1)


def cc(predicted: np.ndarray, true: np.ndarray) -> Floats:
    p, t = (maps - maps.mean(axis=1, keepdims=True) for maps in (_flat(predicted), _flat(true)))
    correlation = ratio((p * t).sum(axis=1), np.linalg.norm(p, axis=1) * np.linalg.norm(t, axis=1))
    return np.where(np.ptp(p, axis=1) > 0, correlation, 0.0)


def sim(predicted: np.ndarray, true: np.ndarray) -> Floats:
    return np.minimum(_distribution(_flat(predicted)), _distribution(_flat(true))).sum(axis=1)


def s_auc(predicted: np.ndarray, fixations: np.ndarray, elsewhere: np.ndarray) -> Floats:
    """Shuffled AUC: this frame's fixations against all those of other videos, counted in `elsewhere` (H, W)."""
    others = np.flatnonzero(elsewhere)
    counts = elsewhere.ravel()[others].astype(float)
    result = np.full(len(predicted), np.nan)
    for i, (values, points) in enumerate(zip(_flat(predicted), _flat(fixations), strict=True)):
        if others.size and points.any():
            order = np.argsort(values[others])
            ranked, below = values[others][order], np.append(0, counts[order].cumsum())
            beaten = sum(below[np.searchsorted(ranked, values[points > 0], side)] for side in ("left", "right"))
            result[i] = np.average(beaten, weights=points[points > 0]) / (2 * below[-1])
    return result


def centre_blob(size: int) -> Floats:
    """The control: a Gaussian in the middle of the picture, with a deviation of a sixth of it."""
    offsets = (np.arange(size) + 0.5) / size - 0.5
    return np.exp(-(offsets**2 + offsets[:, None] ** 2) * 18)


def compare(predicted: np.ndarray, true: np.ndarray, fixations: np.ndarray, elsewhere: np.ndarray) -> dict[str, Floats]:
    """All four figures, NaN for a frame without gaze. Each map is first scaled to a peak of 1."""
    p, t = (maps / np.maximum(maps.max(axis=(1, 2), keepdims=True), 1e-30, dtype=float) for maps in (predicted, true))
    figures = (kl(p, t), cc(p, t), sim(p, t), s_auc(p, fixations, elsewhere))
    return {name: np.where(true.any(axis=(1, 2)), x, np.nan) for name, x in zip(NAMES, figures, strict=True)}
