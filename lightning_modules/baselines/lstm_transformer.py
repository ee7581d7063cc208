"""A two-way LSTM, a Transformer on its states, and a gate between the two. A crash has no time series, so
the sequence is its variables."""

from typing import Any

import torch
from torch import Tensor, nn

from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.severity.base import SeverityModule
from roadrisk.lightning_modules.severity.layers import Float32LSTM, VariableTokens, classifier, encoder, sinusoids

TOKEN, HIDDEN, WIDTH = 32, 256, 64


class LSTMTransformerNetwork(nn.Module):
    def __init__(self, variables: int, classes: int) -> None:
        super().__init__()
        self.tokens = VariableTokens(variables, TOKEN)
        self.lstm = Float32LSTM(TOKEN, HIDDEN // 2, batch_first=True, bidirectional=True)
        self.reduce = nn.Sequential(nn.Linear(HIDDEN, WIDTH), nn.LayerNorm(WIDTH))
        self.register_buffer("position", sinusoids(variables, WIDTH), persistent=False)
        self.encoder = encoder(WIDTH, 2, 0.1, pre_norm=True)
        self.gate = nn.Linear(2 * WIDTH, WIDTH)
        self.head = classifier(WIDTH, classes, 0.1)

    def forward(self, x: Tensor) -> Tensor:
        states = self.reduce(self.lstm(self.tokens(x))[0])
        near, far = states.mean(dim=1), self.encoder(states + self.get_buffer("position")).mean(dim=1)
        gate = self.gate(torch.cat([near, far], dim=-1)).sigmoid()
        return self.head(gate * near + (1 - gate) * far)


class LSTMTransformer(SeverityModule):
    """The LSTM-Transformer."""

    deep_shap = False

    def __init__(self, **kwargs: Any) -> None:
        self.follow_recipe("lstm-transformer", kwargs)
        super().__init__(**kwargs)

    def build(self, inputs: TableSpec) -> nn.Module:
        return LSTMTransformerNetwork(inputs.variables, len(inputs.classes))
