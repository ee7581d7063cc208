"""A bag's two boosters. Each gives log probabilities, and stops growing when the held-out rows gain no more."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import xgboost
from torch import Tensor

from roadrisk.lightning_modules.ensemble.steps import base_odds, log_probabilities
from roadrisk.lightning_modules.severity.training_rows import CPU, Labelled
from roadrisk.lightning_modules.severity.xgboost_network import Booster, parameters

BINS, PATIENCE = 128, 20
SETTINGS = {"colsample_bynode": 0.3, "subsample": 0.8, "reg_lambda": 20, "reg_alpha": 1, "nthread": 1}


class _Member(Booster):
    def __init__(self, classes: int, settings: Mapping[str, Any], rounds: int) -> None:
        super().__init__()
        self.classes, self.settings, self.rounds = classes, SETTINGS | dict(settings), rounds

    def _grow(self, settings: Mapping[str, Any], train: Mapping[str, Any], held: Mapping[str, Any]) -> None:
        booster = xgboost.train(
            self.settings | dict(settings),
            xgboost.QuantileDMatrix(**train, max_bin=BINS, nthread=1),
            self.rounds,
            evals=[(xgboost.DMatrix(**held, nthread=1), "held")],
            early_stopping_rounds=PATIENCE,
            verbose_eval=False,
        )
        self.adopt(booster[: booster.best_iteration + 1])


class ClassTrees(_Member):
    """Trees for each class, for what the order does not explain."""

    def fit(self, train: Labelled, held: Labelled, seed: int) -> None:
        tables = ({"data": rows.x, "label": rows.label} for rows in (train, held))
        self._grow(parameters(self.classes, seed, CPU, BINS), *tables)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).log_softmax(dim=1)


class StepTrees(_Member):
    """One booster for all steps, with the step as one more variable. So rare classes learn from the common ones."""

    base: Tensor

    def __init__(self, classes: int, settings: Mapping[str, Any], rounds: int) -> None:
        super().__init__(classes, settings, rounds)
        self.register_buffer("base", torch.zeros(classes - 1))

    def fit(self, train: Labelled, held: Labelled, seed: int) -> None:
        base = base_odds(train.label, self.classes)
        self.base.copy_(torch.from_numpy(base))

        def reached(rows: Labelled) -> dict[str, np.ndarray]:
            row, step = np.nonzero(rows.label[:, None] >= np.arange(len(base)))
            data = np.column_stack([rows.x[row], step.astype(np.float32)])
            return {"data": data, "label": rows.label[row] > step, "base_margin": base[step]}

        # At a base score of one half, the trees' sum is all that the booster gives.
        self._grow(parameters(2, seed, CPU, BINS) | {"base_score": 0.5}, reached(train), reached(held))

    def _at_each_step(self, x: Tensor) -> Tensor:
        steps = torch.arange(len(self.base)).repeat(len(x)).to(x)
        return torch.column_stack([x.repeat_interleave(len(self.base), dim=0), steps])

    def forward(self, x: Tensor) -> Tensor:
        return log_probabilities(super().forward(self._at_each_step(x))[:, 1].view(len(x), len(self.base)) + self.base)

    def cost(self, x: Tensor) -> dict[str, float]:
        cost = super().cost(self._at_each_step(x))
        return cost | {"flops_per_row": cost["flops_per_row"] * len(self.base)}
