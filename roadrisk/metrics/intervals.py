"""95% intervals, and whether two scorers differ on the same test data. docs/sweeps.md explains that test.

A difference is uncertain in two ways. The test groups are a sample: a bootstrap measures that, with one draw of
the groups for all runs, so that a group which several seeds test on counts once. And training is random: the
spread over the seeds measures that.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv, stdtrit

from roadrisk.core.arrays import Floats

REPLICATES = 1000
AT_ONCE = 50

Figures = Callable[[Floats], dict[str, Floats]]

PAIRED_REPLICATES = 500
LEVEL = 0.05
SMALLEST_P = 1e-12
FEWEST_CASES = 5  # With an accident, or of the rarest class. Fewer show nothing either way.


def bootstrap(figures: Figures, groups: int, seed: int = 0) -> dict[str, list[float] | None]:
    """Percentile intervals from redrawing whole groups. A draw that cannot define a figure is left out."""
    rng = np.random.default_rng(seed)
    shares = np.full(groups, 1 / groups)
    counts = (rng.multinomial(groups, shares, AT_ONCE) for _ in range(REPLICATES // AT_ONCE))
    draws = [figures(some.T.astype(float, order="C")) for some in counts]
    intervals: dict[str, list[float] | None] = {}
    for name in draws[0]:
        values = np.concatenate([draw[name] for draw in draws])
        defined = groups > 1 and not np.isnan(values).all()
        intervals[name] = np.nanpercentile(values, [2.5, 97.5]).tolist() if defined else None
    return intervals


def poisson(count: int, exposure: float) -> list[float]:
    """The exact (Garwood) interval of a rate."""
    low = gammaincinv(count, 0.025) if count else 0.0
    return [float(low / exposure), float(gammaincinv(count + 1, 0.975) / exposure)]


@dataclass
class Difference:
    mean: float
    low: float  # Of the 95% interval.
    high: float
    p: float


def redraw(figures: Figures, groups: int, own: np.ndarray | slice = slice(None)) -> dict[str, Floats]:
    """Each figure on the data as it is, and then under each draw of the groups, which is the same in every call.

    A scorer that was tested on some of the groups names them in `own`, in the order of its weights.
    """
    rng, draws = np.random.default_rng(0), [figures(np.ones((groups, 1))[own])]
    for _ in range(PAIRED_REPLICATES // AT_ONCE):
        counts = [np.bincount(rng.integers(groups, size=groups), minlength=groups)[own] for _ in range(AT_ONCE)]
        draws.append(figures(np.stack(counts, axis=1).astype(float)))
    return {name: np.concatenate([draw[name] for draw in draws]) for name in draws[0]}


def paired_test(first: Floats, second: Floats, cases: int) -> Difference | None:
    """Of `first` less `second`, which are (seeds, 1 + draws) from `redraw`. None where the figure is undefined.

    `cases` is the number of groups that the figure rests on: those with an accident, or with the rarest class.
    """
    gaps = np.atleast_2d(first - second)
    seen, drawn = gaps[:, 0], gaps[:, 1:]
    defined = ~np.isnan(drawn)
    if np.isnan(seen).any() or cases < 2 or defined.mean() < 0.5:
        return None
    # A draw can leave one seed without an accident. The other seeds then stand for it.
    shifts = np.nansum(drawn - seen[:, None], axis=0)[defined.any(axis=0)] / defined.sum(axis=0)[defined.any(axis=0)]
    parts = [(float(np.var(shifts, ddof=1)) * cases / (cases - 1), cases - 1)]
    parts += [(float(np.var(seen, ddof=1)) / len(seen), len(seen) - 1)] if len(seen) > 1 else []

    def reach(level: float) -> float:
        """Each variance has its own t. Welch's pooled degrees of freedom are too bold for two or three seeds."""
        return math.sqrt(sum(variance * stdtrit(freedom, level / 2) ** 2 for variance, freedom in parts))

    mean, too_low, p = float(seen.mean()), SMALLEST_P, 1.0
    for _ in range(40):  # The level at which the interval reaches zero.
        middle = math.sqrt(too_low * p)
        too_low, p = (too_low, middle) if reach(middle) + 1e-12 < abs(mean) else (middle, p)
    return Difference(mean, mean - reach(LEVEL), mean + reach(LEVEL), p)


def holm(p_values: Sequence[float]) -> list[float]:
    """Corrected, so that the chance of any false finding among them all stays at the level."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)[np.argsort(order)].tolist()
