"""The paper gives no layers for its MLP."""

from typing import Any

from torch import nn

from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.severity.base import SeverityModule
from roadrisk.lightning_modules.severity.one_hot import OneHot


class MLP(SeverityModule):
    """Fully connected layers on the numbers and the one-hot categories.

    Args:
        width: Units of each hidden layer.
        layers: Hidden layers.
        dropout: After each.
    """

    deep_shap = False

    def __init__(self, width: int = 128, layers: int = 2, dropout: float = 0.3, **kwargs: Any) -> None:
        self.follow_recipe("mlp", kwargs)
        super().__init__(**kwargs)
        self.check_ranges(width=(1, 8192), layers=(1, 12), dropout=(0, 0.9))
        self.one_thread = width <= 512

    def build(self, inputs: TableSpec) -> nn.Module:
        o, one_hot, hidden = self.hparams, OneHot(inputs.preprocessing.columns), []
        for size in (one_hot.width, *[o.width] * (o.layers - 1)):
            hidden += [nn.Linear(size, o.width), nn.ReLU(), nn.Dropout(o.dropout)]
        return nn.Sequential(one_hot, *hidden, nn.Linear(o.width, len(inputs.classes)))
