"""The rows that a model gets for whatever it does not fit by gradient descent."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import torch

from roadrisk.core.errors import UserError, option
from roadrisk.datamodules.splits import deal_folds

CPU = torch.device("cpu")


@dataclass
class Labelled:
    x: np.ndarray  # (N, variables)
    label: np.ndarray  # (N,)

    def __getitem__(self, chosen: np.ndarray) -> "Labelled":
        return Labelled(self.x[chosen], self.label[chosen])


@dataclass
class TrainingRows:
    train: Labelled
    # The crash of each training row, or the row's own name where the split is by row.
    units: pl.Series
    # What to learn from: `train`, perhaps with SMOTE's rows. Searches use `train`, or they would score made-up rows.
    rebalanced: Labelled
    val: Labelled
    # The rows that the scaling saw.
    scaled_on: np.ndarray
    batch_size: int
    seed: int
    device: torch.device = CPU

    def folds(self, count: int, argument: str = "search_folds") -> list[np.ndarray]:
        """For each fold, which training rows it holds out. A crash is never divided."""
        units = dict.fromkeys(self.units.to_list(), "")
        if count > len(units):
            raise UserError(f"{option(argument)} {count}: there are only {len(units)} crashes to train on.")
        return [self.units.is_in(list(fold)).to_numpy() for fold in deal_folds(units, count, self.seed)]
