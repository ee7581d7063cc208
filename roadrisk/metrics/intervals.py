"""95% intervals."""

from collections.abc import Callable

import numpy as np
from scipy.special import gammaincinv

from roadrisk.core.arrays import Floats

REPLICATES = 1000
AT_ONCE = 50

Figures = Callable[[Floats], dict[str, Floats]]


def bootstrap(figures: Figures, groups: int, seed: int = 0) -> dict[str, list[float] | None]:
    """Percentile intervals from redrawing whole groups. A draw that cannot define a figure is left out."""
    rng = np.random.default_rng(seed)
    shares = np.full(groups, 1 / groups)
    draws = [
        figures(rng.multinomial(groups, shares, AT_ONCE).T.astype(float, order="C"))
        for _ in range(REPLICATES // AT_ONCE)
    ]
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
