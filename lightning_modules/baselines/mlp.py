"""The paper gives no layers for its MLP."""

from typing import Any

from torch import nn

from roadrisk.core.errors import check_range
from roadrisk.lightning_modules.severity.base import SeverityModule, TableSpec
from roadrisk.lightning_modules.severity.one_hot import OneHot


class MLP(SeverityModule):
    """Fully connected layers on the numbers and the one-hot categories.

    Args:
        width: Units of each hidden layer.
        layers: Hidden layers.
        dropout: After each.
    """

    deep_shap = False

    def __init__(
        self, inputs: TableSpec, width: int = 128, layers: int = 2, dropout: float = 0.3, **kwargs: Any
    ) -> None:
        super().__init__(inputs, **kwargs)
        check_range("--model.width", width, 1, 8192)
        check_range("--model.layers", layers, 1, 12)
        check_range("--model.dropout", dropout, 0, 0.9)
        self.one_thread = width <= 512
        one_hot, hidden = OneHot(inputs.preprocessing.columns), []
        for size in (one_hot.width, *[width] * (layers - 1)):
            hidden += [nn.Linear(size, width), nn.ReLU(), nn.Dropout(dropout)]
        self.network = nn.Sequential(one_hot, *hidden, nn.Linear(width, len(inputs.classes)))
