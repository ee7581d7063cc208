"""A Transformer encoder whose tokens are a row's variables."""

from typing import Any

from torch import Tensor, nn

from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.severity.base import SeverityModule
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

    def __init__(self, **kwargs: Any) -> None:
        self.follow_recipe("transformer", kwargs)
        super().__init__(**kwargs)

    def build(self, inputs: TableSpec) -> nn.Module:
        return TransformerNetwork(inputs.variables, len(inputs.classes))
