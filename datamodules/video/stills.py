"""Single frames that a report shows."""

from dataclasses import dataclass

import numpy as np


@dataclass
class GazeStill:
    split: str
    video: str
    time_s: float
    frame: np.ndarray
    true: np.ndarray
    predicted: np.ndarray
