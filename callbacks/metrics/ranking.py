"""ROC and precision-recall figures under many weightings of the groups at once.

A bootstrap replicate only changes how often each group counts. So scores are sorted once, and counted
per group in sparse matrices; one product with the weights (groups, replicates) then gives every curve.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from datamodules.arrays import Floats


def ratio(above: Floats, below: Floats) -> Floats:
    """The quotient, and NaN where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.nan)


@dataclass
class Curve:
    """Counts (levels, replicates) at each distinct positive score, from the highest down."""

    positives: Floats  # at the level
    above: Floats  # negatives with a higher score
    tied: Floats  # negatives at the level
    negatives: Floats  # all negatives that the level is compared with

    def auc(self) -> Floats:
        wins = self.positives * (self.negatives - self.above - self.tied / 2)
        return ratio(wins.sum(axis=0), (self.positives * self.negatives).sum(axis=0))

    def ap(self) -> Floats:
        """Step-wise average precision, as scikit-learn's."""
        found = self.positives.cumsum(axis=0)
        precision = found / np.maximum(found + self.above + self.tied, 1e-12)
        return self._mean(precision)

    def partial_auc(self, limit: float) -> Floats:
        """The ROC area up to that false-positive rate, divided by it. Chance is `limit` / 2."""
        total = np.maximum(self.negatives, 1e-12)
        room, width = np.maximum(limit - self.above / total, 0), self.tied / total
        # Ties make the curve climb along a slope, which the limit may cut.
        area = np.where(width <= room, room - width / 2, room**2 / (2 * np.maximum(width, 1e-12)))
        return self._mean(area) / limit

    def positives_within(self, limit: float) -> Floats:
        """The positives found at the lowest threshold that keeps to that false-positive rate."""
        allowed = self.above + self.tied <= limit * self.negatives + 1e-9
        return np.where(self.negatives.all(axis=0), (self.positives * allowed).sum(axis=0), np.nan)

    def _mean(self, values: Floats) -> Floats:
        comparable = self.positives * (self.negatives > 0)
        return ratio((comparable * values).sum(axis=0), comparable.sum(axis=0))


@dataclass
class Scored:
    """Scores with their group numbers. Only scores of one stratum are compared."""

    score: Floats
    group: np.ndarray
    stratum: np.ndarray | int = 0
    mass: Floats | float = 1.0


class Ranking:
    def __init__(self, positive: Scored, negative: Scored, groups: int) -> None:
        # One integer key orders by stratum and then by falling score. Even keys lie between positive scores.
        values = np.unique(-positive.score)
        span = 2 * len(values) + 1

        def key(side: Scored) -> np.ndarray:
            rank = np.searchsorted(values, -side.score) + np.searchsorted(values, -side.score, side="right")
            return np.asarray(side.stratum, np.int64) * span + rank

        def counts(rows: np.ndarray, side: Scored, height: int, keep: np.ndarray | slice = slice(None)) -> csr_array:
            mass = np.broadcast_to(side.mass, rows.shape)
            return csr_array((mass[keep], (rows[keep], side.group[keep])), shape=(height, groups))

        levels, level_of = np.unique(key(positive), return_inverse=True)
        keys = key(negative)
        row = np.searchsorted(levels, keys)
        tied = np.append(levels, -1)[row] == keys
        self.stratum = levels // span
        self.positives = counts(level_of, positive, len(levels))
        self.between = counts(row, negative, len(levels), ~tied & (row < len(levels)))
        self.tied = counts(row, negative, len(levels), tied)
        self.per_stratum = counts(keys // span, negative, max(keys.max(initial=0), levels.max(initial=0)) // span + 1)

    def curve(self, weights: Floats) -> Curve:
        tied, per_stratum = self.tied @ weights, self.per_stratum @ weights
        earlier = (per_stratum.cumsum(axis=0) - per_stratum)[self.stratum]
        above = (self.between @ weights + tied).cumsum(axis=0) - tied - earlier
        return Curve(self.positives @ weights, above, tied, per_stratum[self.stratum])


def plain_curve(positive: Floats, negative: Floats) -> Curve:
    """The curve of two sets of scores in which everything counts once."""
    sides = (Scored(scores, np.zeros(len(scores), int)) for scores in (positive, negative))
    return Ranking(next(sides), next(sides), 1).curve(np.ones((1, 1)))
