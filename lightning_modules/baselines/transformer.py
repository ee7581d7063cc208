"""A Transformer encoder whose tokens are a row's variables."""

from typing import Any

from torch import Tensor, nn

from roadrisk.lightning_modules.severity.base import SeverityModule, TableSpec
from roadrisk.lightning_modules.severity.layers import VariableTokens, classifier, encoder

WIDTH = 64


class TransformerNetwork(nn.Module):
    def __init__(self, variables: int, classes: int) -> None:
        super().__init__()
        self.tokens = VariableTokens(variables, WIDTH)
        self.encoder = encoder(WIDTH, 2, 0.1, pre_norm=True)
        self.head = classifier(WIDTH, classes, 0.1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encoder(self.tokens(x)).mean(dim=1))


class Transformer(SeverityModule):
    """A Transformer with a token per variable."""

    def __init__(self, inputs: TableSpec, **kwargs: Any) -> None:
        super().__init__(inputs, **kwargs)
        self.network = TransformerNetwork(inputs.variables, len(inputs.classes))
