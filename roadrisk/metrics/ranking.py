"""ROC and precision-recall figures under many weightings of the groups at once.

A bootstrap replicate only changes how often each group counts. So scores are sorted once, and counted
per group in sparse matrices; one product with the weights (groups, replicates) then gives every curve.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array

from roadrisk.core.arrays import Floats

# Single precision halves the work, and counts exactly up to 2**24. Redrawn groups may count several times.
SINGLE_PRECISION_ROWS = 2**21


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
    """Scores with their group numbers. Only scores of one stratum are compared. Falling scores are ranked fastest."""

    score: Floats
    group: np.ndarray
    stratum: np.ndarray | int = 0
    mass: Floats | None = None  # What each counts for, if not 1.


class Ranking:
    def __init__(self, positive: Scored, negative: Scored, groups: int) -> None:
        # One integer key orders by stratum and then by falling score. Even keys lie between positive scores.
        values = np.unique(-positive.score)
        span = 2 * len(values) + 1

        def key(side: Scored) -> np.ndarray:
            higher = np.searchsorted(values, -side.score)
            rank = 2 * higher + (np.append(values, np.nan)[higher] == -side.score)
            return np.asarray(side.stratum, np.int64) * span + rank

        def counts(rows: np.ndarray, side: Scored, height: int, keep: np.ndarray | slice = slice(None)) -> coo_array:
            precision = np.float32 if len(rows) < SINGLE_PRECISION_ROWS else np.float64
            mass = np.ones(len(rows), precision) if side.mass is None else side.mass
            return coo_array((mass[keep], (rows[keep], side.group[keep])), shape=(height, groups))

        levels, level_of = np.unique(key(positive), return_inverse=True)
        keys = key(negative)
        row = np.searchsorted(levels, keys)
        tied = np.append(levels, -1)[row] == keys
        self.stratum = levels // span
        self.counts = [
            counts(level_of, positive, len(levels)),
            counts(row, negative, len(levels), ~tied & (row < len(levels))),
            counts(row, negative, len(levels), tied),
            counts(keys // span, negative, max(keys.max(initial=0), levels.max(initial=0)) // span + 1),
        ]

    def curve(self, weights: Floats) -> Curve:
        if weights.shape[1] > 1:  # Compressing them pays only for many products.
            self.counts = [matrix.tocsr() for matrix in self.counts]
        single = weights.astype(np.float32)
        # A sparse array of one row gives its product without that axis.
        products = (np.asarray(matrix @ single, float).reshape(-1, weights.shape[1]) for matrix in self.counts)
        positives, above, tied, per_stratum = products
        above += tied
        np.cumsum(above, axis=0, out=above)
        above -= tied
        if len(per_stratum) == 1:
            return Curve(positives, above, tied, np.broadcast_to(per_stratum, above.shape))
        above -= (per_stratum.cumsum(axis=0) - per_stratum)[self.stratum]
        return Curve(positives, above, tied, per_stratum[self.stratum])


def plain_curve(positive: Floats, negative: Floats) -> Curve:
    """The curve of two sets of scores in which everything counts once."""
    sides = (Scored(scores, np.zeros(len(scores), int)) for scores in (positive, -np.sort(-negative)))
    return Ranking(next(sides), next(sides), 1).curve(np.ones((1, 1)))
