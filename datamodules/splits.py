"""Seeded splits of groups. A group is a source video or a crash, and is never divided."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np


def _shuffled_by_kind(kinds: Mapping[str, str], seed: int) -> list[list[str]]:
    by_kind = defaultdict(list)
    for group in sorted(kinds):
        by_kind[kinds[group]].append(group)
    rng = np.random.default_rng(seed)
    return [[groups[i] for i in rng.permutation(len(groups))] for _, groups in sorted(by_kind.items())]


def hold_out(kinds: Mapping[str, str], fraction: float, seed: int) -> set[str]:
    """That fraction of the groups of each kind: at least one, and never all."""
    if fraction == 0:
        return set()
    by_kind = _shuffled_by_kind(kinds, seed)
    return set().union(*(some[: min(max(1, round(fraction * len(some))), len(some) - 1)] for some in by_kind))


def deal_folds(kinds: Mapping[str, str], folds: int, seed: int) -> list[set[str]]:
    """The groups dealt out like cards, so that the folds match in size and in kinds."""
    order = [group for groups in _shuffled_by_kind(kinds, seed) for group in groups]
    return [set(order[fold::folds]) for fold in range(folds)]
