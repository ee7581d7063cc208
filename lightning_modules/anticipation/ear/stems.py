"""From uint8 frames (N, H, W, 3) to vision tokens (N, H/32 * W/32, D)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lightning_modules.anticipation.pretrained import fetching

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
        total = (rows[..., 0, :] + rows[..., 1, :]).transpose(2, 3).reshape(n, -1, PATCH * PATCH * 3)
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
    """The last feature map of a timm backbone, pooled to the token grid and projected to D."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, size: int, width: int, *, pretrained: bool, frozen: bool) -> None:
        import timm

        super().__init__()
        self.grid, self.frozen = size // CELL, frozen
        with fetching("--model.stem", name):
            self.backbone = timm.create_model(name, pretrained=pretrained, num_classes=0).eval()
            self.channels = self.backbone.num_features
            probe = self._feature_map(torch.zeros(1, 3, size, size))
        # Some backbones keep layers after their feature map. Those would never get a gradient.
        weights = list(self.backbone.parameters())
        gradients = torch.autograd.grad(probe.sum(), weights, allow_unused=True)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.requires_grad_(not frozen and gradient is not None)
        for key in ("mean", "std"):
            values = torch.tensor(self.backbone.pretrained_cfg[key]).view(3, 1, 1)
            self.register_buffer(key, values * 255)
        self.reduce = nn.Sequential(nn.LayerNorm(probe.shape[1]), nn.Linear(probe.shape[1], width))

    def train(self, mode: bool = True) -> "TimmStem":
        super().train(mode)
        self.backbone.eval()  # Batch statistics would let later frames and batch mates into a score.
        return self

    def _feature_map(self, pixels: Tensor) -> Tensor:
        x = self.backbone.forward_features(pixels)
        if x.ndim == 3:  # A transformer's tokens, after its class and register tokens.
            side = int(x.shape[1] ** 0.5)
            return x[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))
        channels_last = x.shape[1] != self.channels and x.shape[3] == self.channels
        return x.permute(0, 3, 1, 2) if channels_last else x

    def forward(self, frames: Tensor) -> Tensor:
        x = self._feature_map((frames.permute(0, 3, 1, 2) - self.mean) / self.std)
        return self.reduce(F.adaptive_avg_pool2d(x, self.grid).flatten(2).transpose(1, 2))
