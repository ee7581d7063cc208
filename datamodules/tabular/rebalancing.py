"""SMOTE, for training rows only."""

from collections.abc import Sequence

import numpy as np

from roadrisk.core.errors import UserError

NEIGHBOURS = 5


def smote(x: np.ndarray, label: np.ndarray, is_category: Sequence[bool], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Fill every class up to the largest. A new row's category is one of its neighbours', never a blend."""
    from imblearn import over_sampling

    if (fewest := int(np.bincount(label).min())) < 2:
        raise UserError(f"SMOTE needs 2 training rows of each class, and one has {fewest}. Use --model.rebalance none.")
    if (missing := np.isnan(x)).any():  # A missing category is then one more, and each number gets a flag.
        flagged = missing.any(axis=0) & ~np.array(is_category)
        marked = np.hstack([np.where(missing, np.where(is_category, -1, 0.5), x), missing[:, flagged]])
        marked, label = smote(marked, label, [*is_category, *[True] * flagged.sum()], seed)
        x, flags = np.hsplit(marked, [len(is_category)])
        x[:, flagged] = np.where(flags, -1, x[:, flagged])
        return np.where(x < 0, np.nan, x), label
    options = {"k_neighbors": min(NEIGHBOURS, fewest - 1), "random_state": seed}
    if all(is_category):
        sampler = over_sampling.SMOTEN(**options)
    elif any(is_category):
        sampler = over_sampling.SMOTENC(list(is_category), **options)
    else:
        sampler = over_sampling.SMOTE(**options)
    x, label = sampler.fit_resample(x, label)
    return x.astype(np.float32), label
