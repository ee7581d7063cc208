"""A video model that finds the white mark of `footage.marked`, or cheats in one of several ways."""

from typing import Literal

import torch

from roadrisk.lightning_modules.anticipation.base import AnticipationModule
from roadrisk.lightning_modules.anticipation.network import Encoded
from tests.mark_detector import Brightness

Way = Literal["honest", "single", "future", "text", "gaze"]


class Ways(Brightness):
    def __init__(self, way):
        super().__init__()
        self.way = way

    def embed_text(self, sentences):
        return torch.tensor([[float("crash" in sentence)] for sentence in sentences])

    def encode(self, frames, text, gaze, *, maps):
        looked = torch.zeros(len(frames), 1) if gaze is None else gaze.float().mean(dim=(1, 2))[:, None] / 255
        seen = super().encode(frames, text, gaze, maps=maps).features
        return Encoded({"text": text, "gaze": looked}.get(self.way, seen))

    def head(self, features):
        if self.way == "honest":  # The mark must be there in two frames running.
            features = torch.minimum(features, torch.cat([features[:, :1], features[:, :-1]], dim=1))
        if self.way == "future":
            features = features + features.mean(dim=1, keepdim=True)
        return super().head(features)


class Planted(AnticipationModule):
    def __init__(self, inputs, way: Way = "honest", **kwargs):
        super().__init__(inputs, **kwargs)
        self.network = Ways(way)
