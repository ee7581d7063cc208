"""The one DataModule of every table. Rows are preprocessed once, and a batch is a slice of them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import lightning as L
import numpy as np
import polars as pl
import torch
from torch import Tensor

from roadrisk.datamodules.tabular.preprocessing import Preprocessing


@dataclass
class RowBatch:
    x: Tensor  # (N, variables) in [0, 1]
    label: Tensor  # (N,)
    index: Tensor  # (N,) within the split

    def __len__(self) -> int:
        return len(self.x)


class Batches:
    """One device's batches. With a seed they are shuffled by it and by the trainer's epoch."""

    def __init__(
        self, x: np.ndarray, label: np.ndarray, size: int, trainer: L.Trainer, seed: int | None = None
    ) -> None:
        self.x, self.label = torch.from_numpy(x), torch.tensor(label, dtype=torch.long)
        self.trainer, self.seed = trainer, seed
        self.each = math.ceil(len(x) / trainer.world_size)
        # Batches of near-equal size, since batch norm cannot train on a last one of a single row.
        self.count = math.ceil(self.each / size) if seed is None else max(1, self.each // size)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[RowBatch]:
        rows, trainer = len(self.x), self.trainer
        order = (
            np.arange(rows)
            if self.seed is None
            else np.random.default_rng([self.seed, trainer.current_epoch]).permutation(rows)
        )
        # Devices take equally many steps, so a few rows come twice. The callback drops their repeats.
        mine = torch.from_numpy(
            np.resize(order, self.each * trainer.world_size)[trainer.global_rank :: trainer.world_size]
        )
        for index in mine.tensor_split(self.count):
            yield RowBatch(self.x[index], self.label[index], index)


class TableDataModule(L.LightningDataModule):
    """Rows that are already split, scored `size` at a time.

    `training` is what the model learns from, in batches of `training_size`: the training rows, perhaps rebalanced.
    """

    def __init__(
        self,
        splits: Mapping[str, pl.DataFrame],
        preprocessing: Preprocessing,
        size: int,
        training: tuple[np.ndarray, np.ndarray] | None = None,
        training_size: int = 1,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.scoring = {name: rows for name, rows in splits.items() if name != "train"}
        self.preprocessing, self.size = preprocessing, size
        self.training, self.training_size, self.seed = training, training_size, seed

    def train_dataloader(self) -> Any:
        assert self.trainer is not None and self.training is not None
        return Batches(*self.training, self.training_size, self.trainer, self.seed)

    def val_dataloader(self) -> Any:
        return self._scoring_batches("val")

    def test_dataloader(self) -> Any:
        return [self._scoring_batches(name) for name in self.scoring]

    def _scoring_batches(self, split: str) -> Batches:
        assert self.trainer is not None
        rows = self.scoring[split]
        return Batches(self.preprocessing.apply(rows), rows["label"].to_numpy(), self.size, self.trainer)
