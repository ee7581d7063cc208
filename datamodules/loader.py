"""One process's batches, whose order depends on the seed and the epoch alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader


@dataclass
class _Keys:
    plan: Callable[[], Sequence[Any]]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.plan())


class Loader:
    """`dataset[key]` for each key of `plan()`. With `workers`, those are the options of a DataLoader that makes them.

    The plan is made when an epoch asks for its first batch. Lightning opens a loader sooner: when it resumes, that is
    before it knows the epoch.
    """

    model: Any = None  # The one that it scores for: another would have other splits and other preprocessing.

    def __init__(self, dataset: Any, plan: Callable[[], Sequence[Any]], **workers: Any) -> None:
        self.batches, self.keys, self.count = dataset, _Keys(plan), len(plan())
        self.workers = None
        if workers:  # Without a generator of its own, starting it would draw from the numbers that dropout uses.
            self.workers = DataLoader(dataset, None, sampler=self.keys, generator=torch.Generator(), **workers)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Any]:
        yield from (self.batches[key] for key in self.keys) if self.workers is None else self.workers
