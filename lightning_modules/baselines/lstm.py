"""An LSTM that reads a row's variables in their order, with the paper's hidden size."""

from typing import Any

from torch import Tensor, nn

from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.severity.base import SeverityModule
from roadrisk.lightning_modules.severity.layers import Float32LSTM, VariableTokens, classifier

WIDTH, HIDDEN = 32, 256


class LSTMNetwork(nn.Module):
    def __init__(self, variables: int, classes: int) -> None:
        super().__init__()
        self.tokens = VariableTokens(variables, WIDTH)
        self.lstm = Float32LSTM(WIDTH, HIDDEN, batch_first=True)
        self.head = classifier(HIDDEN, classes, 0.1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(self.tokens(x))[0].mean(dim=1))


class LSTM(SeverityModule):
    """An LSTM over the variables."""

    deep_shap = False

    def __init__(self, **kwargs: Any) -> None:
        self.follow_recipe("lstm", kwargs)
        super().__init__(**kwargs)

    def build(self, inputs: TableSpec) -> nn.Module:
        return LSTMNetwork(inputs.variables, len(inputs.classes))
