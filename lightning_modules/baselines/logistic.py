"""Fitted by scikit-learn, and kept as a linear layer."""

from typing import Any

import torch
from torch import nn

from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.severity.estimator import Estimator
from roadrisk.lightning_modules.severity.one_hot import OneHot
from roadrisk.lightning_modules.severity.training_rows import TrainingRows


class Logistic(Estimator):
    """Multinomial logistic regression on the numbers and the one-hot categories.

    Args:
        penalty: On the squared weights. It is 1 / C in scikit-learn's terms.
    """

    network: nn.Sequential

    def __init__(self, penalty: float = 10.0, **kwargs: Any) -> None:
        self.follow_recipe("logistic", kwargs)
        super().__init__(**kwargs)
        self.check_ranges(penalty=(1e-6, 1e6))

    def build(self, inputs: TableSpec) -> nn.Module:
        one_hot = OneHot(inputs.preprocessing.columns)
        return nn.Sequential(one_hot, nn.Linear(one_hot.width, len(inputs.classes))).requires_grad_(False)

    def finish(self, given: TrainingRows) -> None:
        from sklearn.linear_model import LogisticRegression

        rows = given.rebalanced
        one_hot, linear = self.network
        assert isinstance(one_hot, OneHot)
        fitted = LogisticRegression(C=1 / self.hparams.penalty, max_iter=2000)
        fitted.fit(one_hot.design(rows.x), rows.label, self.row_weights(rows.label))
        for name, values in (("weight", fitted.coef_), ("bias", fitted.intercept_)):
            # Of two classes, only the second has weights.
            linear.get_parameter(name).zero_()[-len(values) :] = torch.tensor(values)
