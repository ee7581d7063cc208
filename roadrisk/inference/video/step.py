"""A run's models as one function: frames and a state in, scores and the next state out."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from roadrisk.lightning_modules.anticipation.base import AnticipationModule, shifted
from roadrisk.lightning_modules.devices import in_float32


class Step(nn.Module):
    """Without text or gaze. A run with folds gives the mean of its models.

    The state is `memory` (models, window, F), the features of the latest frames, and `seen`, how many of
    those are real.
    """

    def __init__(self, modules: Sequence[AnticipationModule], *, maps: bool) -> None:
        super().__init__()
        self.networks = nn.ModuleList(module.network for module in modules)
        self.frames, self.maps = modules[0].frames, maps and all(module.has_maps for module in modules)
        self.threshold = sum(module.threshold for module in modules) / len(modules)
        backbones = [module.network.backbone for module in modules]
        self.shares_backbone = len(modules) > 1 and all(backbones) and len({b.identity() for b in backbones if b}) == 1
        with torch.no_grad():
            self.register_buffer("no_text", torch.stack([m.network.embed_text([""]) for m in modules]))
            blank = torch.zeros(1, *self.frames.shape, dtype=torch.uint8, device=self.device)
            network = modules[0].network
            encoded = network.encode(blank, self.no_text[0], None, maps=False)
            decision = network.decide(network.head(encoded.features[None])[0], encoded, maps=False)
        self.width, self.gives_ttc = encoded.features.shape[1], decision.ttc_s is not None

    no_text: Tensor

    @property
    def device(self) -> torch.device:
        return self.no_text.device

    def start(self) -> tuple[Tensor, Tensor]:
        """The state before a video's first frame."""
        memory = torch.zeros(len(self.networks), self.frames.window, self.width, device=self.device)
        return memory, torch.zeros(1, dtype=torch.long, device=self.device)

    def combine(self, logits: Tensor, shifts: Tensor) -> dict[str, Tensor]:
        """Risk and threshold (n,), from each model's (models, n)."""
        return {"risk": logits.sigmoid().mean(dim=0), "threshold": shifted(self.threshold, shifts.mean(dim=0))}

    def forward(self, frames: Tensor, memory: Tensor, seen: Tensor) -> dict[str, Tensor]:
        """`frames` (n, size, size, channels) follow each other at the model's rate."""
        with in_float32(frames.device) if frames.is_cuda else nullcontext():
            return self._step(frames, memory, seen)

    def _step(self, frames: Tensor, memory: Tensor, seen: Tensor) -> dict[str, Tensor]:
        count, window = frames.shape[0], self.frames.window
        ends = window + torch.arange(count, device=frames.device)
        starts = torch.maximum(ends - window + 1, window - seen)
        networks: list = list(self.networks)
        inputs = networks[0].backbone.extract(frames) if self.shares_backbone else frames
        decisions, kept = [], []
        for network, text, earlier in zip(networks, self.no_text, memory, strict=True):
            encoded = network.encode(inputs, text.expand(count, *text.shape[1:]), None, maps=self.maps)
            features = torch.cat([earlier, encoded.features])
            states = network.trailing_states(features, starts, ends, window)
            decisions.append(network.decide(states, encoded, maps=self.maps))
            kept.append(features[count:])
        shifts = [torch.zeros_like(d.logit) if d.shift is None else d.shift for d in decisions]
        outputs = self.combine(torch.stack([d.logit for d in decisions]), torch.stack(shifts))
        if self.maps:
            outputs["risk_map"] = torch.stack([d.maps for d in decisions]).exp().mean(dim=0)
        if self.gives_ttc:
            outputs["ttc_s"] = torch.stack([d.ttc_s for d in decisions]).mean(dim=0)
        return outputs | {"next_memory": torch.stack(kept), "next_seen": (seen + count).clamp(max=window)}
