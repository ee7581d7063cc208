"""Small samples that stand for a table."""

import numpy as np
import polars as pl

from roadrisk.datamodules.tabular.preprocessing import Preprocessing

CANDIDATES = 32


def representative(rows: pl.DataFrame, preprocessing: Preprocessing, count: int, seed: int) -> pl.DataFrame:
    """`count` rows, each the one of a few drawn that brings the variables' means and spreads nearest to the table's."""
    if count >= len(rows):
        return rows.sort("id")
    x = preprocessing.apply(rows)
    moments = np.hstack([x, (x - x.mean(axis=0)) ** 2])
    moments = (moments - moments.mean(axis=0)) / np.maximum(moments.std(axis=0), 1e-6)
    rng, order, excess = np.random.default_rng(seed), np.arange(len(rows)), np.zeros(moments.shape[1])
    for taken in range(count):  # `order` has the chosen rows first.
        drawn = rng.integers(taken, len(rows), CANDIDATES)
        # By the product alone, and not the distance, so that unusual rows are as welcome as usual ones.
        best = drawn[np.argmin(moments[order[drawn]] @ excess)]
        order[[taken, best]] = order[[best, taken]]
        excess += moments[order[taken]]
    return rows[order[:count]].sort("id")
