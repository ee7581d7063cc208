"""A pretrained timm model as a source of feature maps."""

import hashlib
import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from roadrisk.core.errors import option
from roadrisk.lightning_modules.backbones.pretrained import fetching

DEFAULT_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
AT_ONCE = 16
SMALLEST_SPREAD = 0.2  # Of a level's mean spread, so that a channel that was silent in training stays quiet.


class Backbone(nn.Module):
    """The feature maps (N, h, w, C) of the last `levels` stages, each channel standardised.

    It takes uint8 frames (N, H, W, 3), or what `extract` has made of them before, which is how a frozen
    backbone runs once per frame. A subclass's `extract` may add a map with `cues` channels, on the first one's grid.
    """

    mean: Tensor
    std: Tensor
    centre: Tensor
    spread: Tensor

    @torch.inference_mode(False)
    @torch.enable_grad()
    def __init__(
        self, argument: str, name: str, size: int, levels: int, *, pretrained: bool, frozen: bool, cues: int = 0
    ) -> None:
        import timm

        super().__init__()
        self.name, self.levels, self.frozen = name, levels, frozen
        with fetching(option(argument), name):
            self.model = timm.create_model(name, pretrained=pretrained, num_classes=0).eval()
            self.model.prune_intermediate_layers(levels)
            probe = self._maps(torch.zeros(1, 3, size, size))
        self.model.to(memory_format=torch.channels_last)
        self.shapes = [tuple(level.shape[1:]) for level in probe]
        self.shapes += [(*self.shapes[0][:2], cues)] if cues else []
        self.channels = [shape[-1] for shape in self.shapes]
        # Some backbones keep layers after their feature map. Those would never get a gradient.
        weights = list(self.model.parameters())
        gradients = torch.autograd.grad([level.sum() for level in probe], weights, allow_unused=True)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.requires_grad_(not frozen and gradient is not None)
        for key in ("mean", "std"):
            self.register_buffer(key, torch.tensor(self.model.pretrained_cfg[key]).view(3, 1, 1) * 255)
        self.register_buffer("centre", torch.zeros(sum(self.channels)))
        self.register_buffer("spread", torch.ones(sum(self.channels)))

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        self.model.eval()  # Batch statistics would let later frames and batch mates into a score.
        return self

    @property
    def width(self) -> int:
        """Numbers per frame."""
        return sum(math.prod(shape) for shape in self.shapes)

    def identity(self) -> str:
        """Equal for backbones whose `extract` gives the same."""
        digest = hashlib.sha256(repr((self.name, self.shapes)).encode())
        for weight in (self.mean, self.std, *self.model.state_dict().values()):
            digest.update(weight.cpu().numpy().tobytes())
        return digest.hexdigest()

    def _maps(self, pixels: Tensor) -> list[Tensor]:
        maps = self.model.forward_intermediates(pixels, indices=self.levels, norm=True, intermediates_only=True)
        return [level.permute(0, 2, 3, 1) for level in maps]

    def extract(self, frames: Tensor) -> Tensor:
        """All levels of each frame in one row, (N, width)."""
        # Whole rows at a time: broadcasting over three channels is several times slower on a CPU.
        mean, std = (x.flatten().repeat(frames.shape[2]) for x in (self.mean, self.std))
        pixels = frames.flatten(2).float().sub_(mean).div_(std)
        maps = self._maps(pixels.unflatten(2, (-1, 3)).permute(0, 3, 1, 2))
        return torch.cat([level.flatten(1) for level in maps], dim=1)

    def _levels(self, x: Tensor) -> list[Tensor]:
        rows = self.extract(x) if x.dtype == torch.uint8 else x
        parts = rows.split([math.prod(shape) for shape in self.shapes], dim=1)
        return [part.unflatten(1, shape).float() for part, shape in zip(parts, self.shapes, strict=True)]

    @torch.no_grad()
    def standardise(self, sample: Tensor) -> None:
        """Take each channel's mean and spread from a sample of training frames."""
        parts = zip(*(self._levels(some) for some in sample.split(AT_ONCE)), strict=True)
        spreads, centres = zip(*(torch.std_mean(torch.cat(level), dim=(0, 1, 2)) for level in parts), strict=True)
        self.centre.copy_(torch.cat(centres))
        self.spread.copy_(torch.cat([s.clamp(min=SMALLEST_SPREAD * float(s.mean()) + 1e-12) for s in spreads]))

    def forward(self, x: Tensor) -> list[Tensor]:
        scales = zip(self.centre.split(self.channels), self.spread.split(self.channels), strict=True)
        return [torch.addcmul(-c / s, level, 1 / s) for level, (c, s) in zip(self._levels(x), scales, strict=True)]


def resample(maps: Tensor, side: int) -> Tensor:
    """Maps (N, h, w, C) on a square grid of that side."""
    if maps.shape[1:3] == (side, side):
        return maps
    image = maps.permute(0, 3, 1, 2)
    factor = min(image.shape[2:]) // side
    image = F.avg_pool2d(image, factor) if factor > 1 else image
    if image.shape[2:] != (side, side):
        image = F.interpolate(image, (side, side), mode="bilinear")
    return image.permute(0, 2, 3, 1)
