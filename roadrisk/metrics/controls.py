"""Scorers that never look at the picture. A result means something only beside them."""

import numpy as np

from roadrisk.core.arrays import Floats
from roadrisk.metrics.frames import Frames


def _ramp(seconds: Floats) -> Floats:
    seconds = np.round(seconds, 3)  # Or rounding errors would break the ties between samples.
    return (seconds + 0.1) / (seconds.max() + 0.2)


def video_controls(frames: Frames) -> dict[str, Floats]:
    rows = len(frames.sample)
    return {
        "constant": np.full(rows, 0.5),
        "noise": np.random.default_rng(0).random(rows),
        "position_in_video": _ramp(frames.driven_s),
        "position_in_sample": _ramp(frames.offset_s),
    }
