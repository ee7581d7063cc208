"""A model from outside the package, which scores a frame by whether it is white."""

import torch

from roadrisk.lightning_modules.anticipation.base import AnticipationModule
from roadrisk.lightning_modules.anticipation.network import AnticipationNetwork, Encoded


class Brightness(AnticipationNetwork):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(1))

    def encode(self, frames, text, gaze, *, maps):
        return Encoded(frames[:, 16:].float().mean(dim=(1, 2, 3))[:, None] / 127 - 1)

    def head(self, features):
        return self.gain * features[..., 0]


class MarkDetector(AnticipationModule):
    def __init__(self, inputs, **kwargs):
        super().__init__(inputs, **kwargs)
        self.network = Brightness()
