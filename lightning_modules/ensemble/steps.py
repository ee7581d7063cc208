"""The classes' order as a continuation ratio: a record climbs from the mildest class, one step at a time.

Step k has the chance of a class above k, given k or above. Any such chances make a distribution.
"""

import numpy as np
from torch import Tensor
from torch.nn import functional as F


def log_probabilities(steps: Tensor) -> Tensor:
    """From the steps' log odds (N, classes - 1) to (N, classes): all steps below are taken, and the next is not."""
    return F.pad(F.logsigmoid(steps).cumsum(dim=1), (1, 0)) + F.pad(F.logsigmoid(-steps), (0, 1))


def base_odds(label: np.ndarray, classes: int) -> np.ndarray:
    """Each step's log odds over all rows. Half a row more of each class keeps them finite."""
    counts = np.bincount(label, minlength=classes) + 0.5
    return np.log((counts.sum() - counts.cumsum())[:-1] / counts[:-1])
