"""From uint8 frames (N, H, W, 3) to vision tokens (N, H/32 * W/32, D)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from roadrisk.lightning_modules.backbones.image import Backbone, resample

PATCH = 16
CELL = 2 * PATCH


class PatchEmbedding(nn.Module):
    """A 16 x 16 convolution to 768 channels, 2 x 2 average pooling, and a 1 x 1 convolution to D.

    All three are linear, so the four patches of a cell are averaged first and the two weights
    multiplied together: the same function and parameters, at a 26th of the arithmetic.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.patch = nn.Linear(PATCH * PATCH * 3, 768)
        self.reduce = nn.Linear(768, width)

    def forward(self, frames: Tensor) -> Tensor:
        n, height, width, _ = frames.shape
        cells = frames.view(n, height // CELL, 2, PATCH, width // CELL, 2, PATCH * 3)
        rows = cells[:, :, 0].short() + cells[:, :, 1]
        total = (rows[..., 0, :] + rows[..., 1, :]).transpose(2, 3).flatten(3).flatten(1, 2)
        pixels = total.float().div_(4 * 127.5).sub_(1)
        return F.linear(pixels, self.reduce.weight @ self.patch.weight, self.reduce(self.patch.bias))


class PatchStem(nn.Module):
    """The patch embedding, standardised over each frame, plus a learned position.

    Raw tokens mostly encode the frame's overall light and colour, which all of them share. Without this
    step the network learns far more slowly (docs/ear.md).
    """

    def __init__(self, size: int, width: int) -> None:
        super().__init__()
        self.embedding = PatchEmbedding(width)
        self.position = nn.Parameter(torch.randn((size // CELL) ** 2, width) * 0.5)

    def forward(self, frames: Tensor) -> Tensor:
        x = self.embedding(frames)
        centred = x - x.mean(dim=1, keepdim=True)
        return (F.layer_norm(centred, centred.shape[1:], eps=1e-4) + self.position).to(x.dtype)


class TimmStem(nn.Module):
    """The last feature map of a timm backbone, resampled to the token grid and projected to D."""

    def __init__(self, name: str, size: int, width: int, *, pretrained: bool, frozen: bool) -> None:
        super().__init__()
        self.grid = size // CELL
        self.backbone = Backbone("stem", name, size, 1, pretrained=pretrained, frozen=frozen)
        self.reduce = nn.Sequential(nn.LayerNorm(self.backbone.channels), nn.Linear(self.backbone.channels[0], width))

    def forward(self, frames: Tensor) -> Tensor:
        return self.reduce(resample(self.backbone(frames)[0], self.grid).flatten(1, 2))
