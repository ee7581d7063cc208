"""Scoring a row whose category is unknown, with any network: as the mean over the values that it could have."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor

from roadrisk.datamodules.tabular.preprocessing import Column

MOST_TRIED = 64


def _tried(columns: Sequence[Column]) -> tuple[np.ndarray, np.ndarray]:
    """Values (K, columns) with their weights (K,): every combination, or a fixed draw where there are too many."""
    places, shares = zip(*(column.mixture() for column in columns), strict=True)
    if math.prod(map(len, places)) <= MOST_TRIED:
        return np.array(list(product(*places))), np.prod(list(product(*shares)), axis=1)
    rng = np.random.default_rng(0)
    drawn = [rng.choice(some, MOST_TRIED, p=share) for some, share in zip(places, shares, strict=True)]
    return np.column_stack(drawn), np.full(MOST_TRIED, 1 / MOST_TRIED)


def averaged_logits(network: Callable[[Tensor], Tensor], x: Tensor, columns: Sequence[Column]) -> Tensor:
    """`network(x)`, but a row with unknown categories gets the log of its mean probabilities over training's values."""
    logits, unknown = network(x), x == torch.tensor([column.unknown_mark for column in columns]).to(x)
    if not unknown.any():
        return logits
    logits = logits.clone()
    for pattern in unknown[unknown.any(dim=1)].unique(dim=0):
        values, weights = (torch.from_numpy(part) for part in _tried([columns[i] for i in pattern.nonzero()]))
        for rows in (unknown == pattern).all(dim=1).nonzero()[:, 0].split(max(1, len(x) // len(values))):
            filled = x[rows].repeat_interleave(len(values), dim=0)
            filled[:, pattern] = values.to(x).repeat(len(rows), 1)
            p = network(filled).double().softmax(dim=-1).unflatten(0, (len(rows), -1))
            logits[rows] = (weights.to(p) @ p).clamp(min=1e-30).log().to(logits)
    return logits
