"""Fitted by scikit-learn, and kept as a linear layer."""

from typing import Any

import torch
from torch import nn

from roadrisk.core.errors import check_range
from roadrisk.lightning_modules.severity.base import TableSpec
from roadrisk.lightning_modules.severity.estimator import Estimator
from roadrisk.lightning_modules.severity.one_hot import OneHot
from roadrisk.lightning_modules.severity.training_rows import Lesson


class Logistic(Estimator):
    """Multinomial logistic regression on the numbers and the one-hot categories.

    Args:
        penalty: On the squared weights. It is 1 / C in scikit-learn's terms.
    """

    network: nn.Sequential

    def __init__(self, inputs: TableSpec, penalty: float = 10.0, **kwargs: Any) -> None:
        super().__init__(inputs, **kwargs)
        check_range("--model.penalty", penalty, 1e-6, 1e6)
        self.penalty, one_hot = penalty, OneHot(inputs.preprocessing.columns)
        self.network = nn.Sequential(one_hot, nn.Linear(one_hot.width, len(inputs.classes))).requires_grad_(False)

    def finish(self, lesson: Lesson) -> None:
        from sklearn.linear_model import LogisticRegression

        rows = lesson.rebalanced
        one_hot, linear = self.network
        assert isinstance(one_hot, OneHot)
        fitted = LogisticRegression(C=1 / self.penalty, max_iter=2000)
        fitted.fit(one_hot.design(rows.x), rows.label, self.row_weights(rows.label))
        for name, values in (("weight", fitted.coef_), ("bias", fitted.intercept_)):
            # Of two classes, only the second has weights.
            linear.get_parameter(name).zero_()[-len(values) :] = torch.tensor(values)
