"""Shapley values of any model, by one random order of the variables per row, walked there and back.

That is exact where variables act alone or in pairs. It is the method of shap's PermutationExplainer, which
compiles for many seconds at each start, and takes close values for equal though a tree's threshold may part them.
"""

from collections.abc import Callable

import numpy as np

CELLS_AT_ONCE = 2**23


class PermutationShap:
    """Of `model`, which maps rows (N, V) to outputs (N, C), one row at a time."""

    def __init__(self, model: Callable[[np.ndarray], np.ndarray], background: np.ndarray, seed: int) -> None:
        self.model, self.background, self.rng = model, background, np.random.default_rng(seed)

    def __call__(self, row: np.ndarray) -> np.ndarray:
        """Attributions (V, C). They add up to the row's output less the background's mean output."""
        count = len(row)
        place, step = self.rng.permutation(count), np.arange(2 * count + 1)[:, None]
        # A variable takes the row's value at its place in the order, and gives it up `count` steps later.
        from_row = (place < step) & (step <= place + count)
        parts = np.array_split(self.background, len(self.background) * from_row.size // CELLS_AT_ONCE + 1)
        total = np.sum([self._walk(np.where(from_row, row, part[:, None])) for part in parts if len(part)], axis=0)
        change = np.diff(total, axis=0) / len(self.background)
        return (change[place] - change[place + count]) / 2

    def _walk(self, paths: np.ndarray) -> np.ndarray:
        """The outputs (steps, C), summed over paths (B, steps, V). A step that changes nothing is not scored."""
        rows = paths.reshape(-1, paths.shape[-1])
        bits = rows.view(f"u{rows.itemsize}")  # By which NaN equals NaN.
        new = np.append(True, (bits[1:] != bits[:-1]).any(axis=1))
        return self.model(rows[new])[new.cumsum() - 1].reshape(*paths.shape[:2], -1).sum(axis=0)
