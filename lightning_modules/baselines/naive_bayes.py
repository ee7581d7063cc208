"""Naive Bayes on numbers and categories together, fitted by scikit-learn and joined in one linear layer."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.severity.estimator import Estimator
from roadrisk.lightning_modules.severity.one_hot import OneHot
from roadrisk.lightning_modules.severity.training_rows import TrainingRows

VARIANCE_FLOOR = 0.01  # Added for a number in [-1, 1], which may be constant within a rare class.


class Likelihoods(nn.Module):
    """The log of a class's share times its likelihood is linear in the one-hot row and the numbers' squares."""

    def __init__(self, one_hot: OneHot, classes: int) -> None:
        super().__init__()
        self.one_hot, self.linear = one_hot, nn.Linear(len(one_hot.numbers) + one_hot.width, classes)

    def forward(self, x: Tensor) -> Tensor:
        row = self.one_hot(x)
        return self.linear(torch.cat([row[:, : len(self.one_hot.numbers)] ** 2, row], dim=1))


class NaiveBayes(Estimator):
    """Within a class, each number is Gaussian and each category has its own shares.

    Args:
        smoothing: Rows added to each value of a category, in each class.
    """

    network: Likelihoods

    def __init__(self, smoothing: float = 1.0, **kwargs: Any) -> None:
        self.follow_recipe("naive-bayes", kwargs)
        super().__init__(**kwargs)
        self.check_ranges(smoothing=(1e-6, 1e6))

    def build(self, inputs: TableSpec) -> nn.Module:
        return Likelihoods(OneHot(inputs.preprocessing.columns), len(inputs.classes)).requires_grad_(False)

    def finish(self, given: TrainingRows) -> None:
        from sklearn.naive_bayes import GaussianNB, MultinomialNB

        rows, one_hot, linear = given.rebalanced, self.network.one_hot, self.network.linear
        design, numbers = one_hot.design(rows.x), len(one_hot.numbers)
        weights, bias = [], np.log(np.bincount(rows.label, self.row_weights(rows.label)) / len(rows.label))
        if numbers:
            normal = GaussianNB(var_smoothing=0).fit(design[:, :numbers].toarray(), rows.label)
            mean, variance = normal.theta_, normal.var_ + VARIANCE_FLOOR
            weights += [-0.5 / variance, mean / variance]
            bias -= (mean**2 / variance + np.log(variance)).sum(axis=1) / 2
        for start, stop in pairwise(np.cumsum([numbers, *one_hot.sizes])):
            shares = MultinomialNB(alpha=self.hparams.smoothing).fit(design[:, start:stop], rows.label)
            weights.append(shares.feature_log_prob_)
        linear.load_state_dict({"weight": torch.tensor(np.hstack(weights)), "bias": torch.tensor(bias)})
