"""Naive Bayes on numbers and categories together, which scikit-learn only has apart."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from roadrisk.core.errors import check_range
from roadrisk.lightning_modules.severity.base import TableSpec
from roadrisk.lightning_modules.severity.estimator import Estimator
from roadrisk.lightning_modules.severity.one_hot import OneHot
from roadrisk.lightning_modules.severity.training_rows import Lesson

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

    def __init__(self, inputs: TableSpec, smoothing: float = 1.0, **kwargs: Any) -> None:
        super().__init__(inputs, **kwargs)
        check_range("--model.smoothing", smoothing, 1e-6, 1e6)
        self.smoothing = smoothing
        self.network = Likelihoods(OneHot(inputs.preprocessing.columns), len(inputs.classes)).requires_grad_(False)

    def finish(self, lesson: Lesson) -> None:
        rows, one_hot = lesson.rebalanced, self.network.one_hot
        design, numbers = one_hot.design(rows.x), len(one_hot.numbers)
        member = np.eye(len(self.inputs.classes))[rows.label].T
        count, sums = member.sum(axis=1, keepdims=True), member @ design
        mean = sums[:, :numbers] / count
        variance = member @ design[:, :numbers].power(2) / count - mean**2 + VARIANCE_FLOOR
        values = np.repeat(one_hot.sizes, one_hot.sizes) if one_hot.sizes else 0
        shares = (sums[:, numbers:] + self.smoothing) / (count + self.smoothing * values)
        prior = np.log(np.bincount(rows.label, self.row_weights(rows.label)) / len(rows.label))
        self.network.linear.weight.copy_(torch.tensor(np.hstack([-0.5 / variance, mean / variance, np.log(shares)])))
        self.network.linear.bias.copy_(torch.tensor(prior - (mean**2 / variance + np.log(variance)).sum(axis=1) / 2))
