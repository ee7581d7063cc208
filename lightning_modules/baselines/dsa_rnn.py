"""DSA-RNN (Chan et al., ACCV 2016): an LSTM whose last state decides which cells of the next frame it attends to."""

from typing import Any

import torch
from torch import Tensor, nn

from roadrisk.datamodules.video.source import FrameSpec
from roadrisk.lightning_modules.anticipation.base import AnticipationModule
from roadrisk.lightning_modules.anticipation.network import AnticipationNetwork, Decision, Encoded, as_log_map
from roadrisk.lightning_modules.backbones.image import DEFAULT_BACKBONE, Backbone


class DynamicSpatialAttention(AnticipationNetwork):
    """The paper attends to 19 detected objects. Here the cells of a feature map take their place."""

    maps_risk = True

    def __init__(self, backbone: Backbone, width: int, dropout: float) -> None:
        super().__init__()
        self.frames, self.width = backbone, width
        ((self.side, _, channels),) = backbone.shapes
        self.whole, self.cell = nn.Linear(channels, width), nn.Linear(channels, width)
        self.place = nn.Parameter(0.02 * torch.randn(self.side**2, width))
        self.key, self.query = nn.Linear(width, width), nn.Linear(2 * width, width, bias=False)
        self.attention = nn.Linear(width, 1, bias=False)
        self.lstm, self.dropout = nn.LSTMCell(2 * width, 2 * width), nn.Dropout(dropout)
        self.score = nn.Linear(2 * width, 1)

    def encode(self, frames: Tensor, text: Tensor, gaze: Tensor | None, *, maps: bool) -> Encoded:
        cells = self.frames(frames)[0].flatten(1, 2)
        whole = self.whole(self.dropout(cells.mean(dim=1, keepdim=True)))
        return Encoded(torch.cat([whole, self.cell(cells) + self.place], dim=1).flatten(1))

    def head(self, features: Tensor) -> Tensor:
        """Per step: the logit, and the cells' attention before its softmax."""
        features = features.unflatten(2, (-1, self.width))
        wholes, cells = features[:, :, 0], features[:, :, 1:]
        hidden = memory = features.new_zeros(features.shape[0], 2 * self.width)
        states = []
        for whole, cell, key in zip(wholes.unbind(1), cells.unbind(1), self.key(cells).unbind(1), strict=True):
            energy = self.attention((key + self.query(hidden)[:, None]).tanh())[..., 0]
            attended = (energy.softmax(dim=1)[:, None] @ cell)[:, 0]
            hidden, memory = self.lstm(torch.cat([whole, attended], dim=1), (hidden, memory))
            states.append(torch.cat([self.score(self.dropout(hidden)), energy], dim=1))
        return torch.stack(states, dim=1)

    def decide(self, states: Tensor, encoded: Encoded, *, maps: bool) -> Decision:
        return Decision(states[:, 0], as_log_map(states[:, 1:].unflatten(1, (self.side, self.side))) if maps else None)


class DSARNN(AnticipationModule):
    """DSA-RNN.

    Args:
        backbone: The name of a timm model.
        pretrained: Start it from its pretrained weights.
        freeze_backbone: Keep its weights fixed.
        width: Of the embeddings; the LSTM is twice as wide. The released code has 256.
        dropout: Of the whole frame's features, and of the LSTM's output.
    """

    HALF_ON_CPU = False

    def __init__(
        self,
        backbone: str = DEFAULT_BACKBONE,
        pretrained: bool = True,
        freeze_backbone: bool = True,
        width: int = 64,
        dropout: float = 0.5,
        **kwargs: Any,
    ) -> None:
        self.follow_recipe("dsa-rnn", kwargs)
        super().__init__(**kwargs)
        self.check_ranges(width=(1, 1024), dropout=(0, 0.9))

    def build(self, inputs: FrameSpec) -> DynamicSpatialAttention:
        o = self.hparams
        frames = Backbone("backbone", o.backbone, inputs.size, 1, pretrained=o.pretrained, frozen=o.freeze_backbone)
        return DynamicSpatialAttention(frames, o.width, o.dropout)
