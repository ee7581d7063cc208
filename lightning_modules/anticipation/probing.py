"""What a network does, found by giving it a few frames of noise."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from roadrisk.datamodules.video.source import FrameSpec
from roadrisk.lightning_modules.anticipation.network import AnticipationNetwork, Decision
from roadrisk.lightning_modules.devices import in_float32

FRAMES = 4
ROUNDING = 1e-5  # Of a logit. On a GPU, the order of a sum may vary.


@contextmanager
def _evaluating(network: nn.Module) -> Iterator[torch.device]:
    modes, device = {part: part.training for part in network.modules()}, next(network.parameters()).device
    with torch.no_grad(), in_float32(device):
        network.eval()
        yield device
    for part, mode in modes.items():
        part.training = mode


def _decide(network: AnticipationNetwork, frames: Tensor, *, maps: bool) -> Decision:
    with _evaluating(network) as device:
        text = network.embed_text([""])
        encoded = network.encode(frames.to(device), text.expand(len(frames), *text.shape[1:]), None, maps=maps)
        return network.decide(network.head(encoded.features[None])[0], encoded, maps=maps)


def _noise(count: int, spec: FrameSpec) -> Tensor:
    return torch.randint(256, (count, *spec.shape), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def makes_maps(network: AnticipationNetwork, spec: FrameSpec) -> bool:
    return _decide(network, _noise(1, spec), maps=True).maps is not None


def reads_ahead(network: AnticipationNetwork, spec: FrameSpec) -> bool:
    """Whether the first frames' scores change when the later ones turn black, or white."""
    early, logits = _noise(FRAMES // 2, spec), []
    for level in (0, 255):
        logits.append(_decide(network, torch.cat([early, torch.full_like(early, level)]), maps=False).logit)
    return not torch.allclose(logits[0][: len(early)], logits[1][: len(early)], ROUNDING, ROUNDING, equal_nan=True)
