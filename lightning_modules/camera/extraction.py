"""Section 3.3, Multi-Modal Feature Extraction: each modality as a map (N, h, w, c).

With `refine` off, which is Table 5's model A, each pathway is only a projection to that shape.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from roadrisk.lightning_modules.backbones.image import Backbone, resample

GAZE_WIDTH, GAZE_LEVELS = 8, 4


class ChannelAttention(nn.Module):
    """A_ch: weighs the channels of (N, h, w, C) by their mean and their maximum."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // 4, 4)
        self.weights = nn.Sequential(nn.Linear(2 * channels, hidden), nn.GELU(), nn.Linear(hidden, channels))

    def forward(self, x: Tensor) -> Tensor:
        pooled = torch.cat([x.mean(dim=(1, 2)), x.amax(dim=(1, 2))], dim=1)
        return x * (2 * self.weights(pooled).sigmoid())[:, None, None]


class SpatialAttention(nn.Module):
    """A_sp: weighs the places of (N, h, w, C) by their channels' mean and maximum."""

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Conv2d(2, 1, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        pooled = torch.stack([x.mean(dim=-1), x.amax(dim=-1)], dim=1)
        return x * (2 * self.weights(pooled).sigmoid())[:, 0, :, :, None]


class FramePathway(nn.Module):
    """F_r: the backbone's last two stages on the finer one's grid, with calibrated channels."""

    def __init__(self, backbone: Backbone, width: int, dropout: float, *, refine: bool) -> None:
        super().__init__()
        self.backbone, self.grid = backbone, backbone.shapes[0][0]
        self.dropout = nn.Dropout(dropout)
        self.projections = nn.ModuleList(nn.Linear(channels, width) for channels in backbone.channels)
        # The fine stage places things, but generalises worse. It starts small, and grows where data supports it.
        self.gains = nn.Parameter(torch.tensor([0.1, 1.0]))
        self.calibration = ChannelAttention(width) if refine else nn.Identity()

    def forward(self, frames: Tensor) -> Tensor:
        maps = []
        for level, projection, gain in zip(self.backbone(frames), self.projections, self.gains, strict=True):
            if self.training:  # Whole channels, since neighbouring cells would stand in for each other.
                level = level * self.dropout(torch.ones_like(level[:, :1, :1]))
            maps.append(resample(projection(level) * gain, self.grid))
        return self.calibration(maps[0] + maps[1])


class TextPathway(nn.Module):
    """F_c: each cell of the grid reads BERT's tokens (S, 32, width) with a query of its own."""

    def __init__(self, text_width: int, width: int, grid: int, *, refine: bool) -> None:
        super().__init__()
        self.grid = grid
        self.projection = nn.Linear(text_width, width)
        self.queries = nn.Parameter(torch.randn(grid * grid, width) * 0.5) if refine else None

    def forward(self, states: Tensor) -> Tensor:
        tokens = self.projection(states)
        if self.queries is None:
            return tokens.mean(dim=1)[:, None, None].expand(-1, self.grid, self.grid, -1)
        attention = (self.queries @ tokens.transpose(1, 2) * tokens.shape[-1] ** -0.5).softmax(dim=-1)
        return (attention @ tokens).unflatten(1, (self.grid, self.grid))


class GazeLevel(nn.Module):
    """Eq. 1: channel attention, a strided convolution, and spatial attention."""

    def __init__(self) -> None:
        super().__init__()
        self.channel, self.spatial = ChannelAttention(GAZE_WIDTH), SpatialAttention()
        self.down = nn.Conv2d(GAZE_WIDTH, GAZE_WIDTH, 3, stride=2, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        return self.spatial(F.gelu(self.down(self.channel(x).permute(0, 3, 1, 2))).permute(0, 2, 3, 1))


class GazePathway(nn.Module):
    """F_f: a pyramid of four levels over gaze maps (N, 64, 64) in [0, 1], joined by a learned softmax."""

    def __init__(self, width: int, grid: int, *, refine: bool) -> None:
        super().__init__()
        self.grid = grid
        self.stem = nn.Conv2d(1, GAZE_WIDTH, 2, stride=2)
        self.levels = nn.ModuleList(GazeLevel() for _ in range(GAZE_LEVELS if refine else 0))
        self.shares = nn.Parameter(torch.zeros(GAZE_LEVELS)) if refine else None
        self.projection = nn.Linear(GAZE_WIDTH, width)

    def forward(self, gaze: Tensor) -> Tensor:
        x = self.stem(gaze[:, None]).permute(0, 2, 3, 1)
        if self.shares is None:
            return self.projection(resample(x, self.grid))
        pyramid = [resample(x := level(x), self.grid) for level in self.levels]
        return self.projection(torch.stack(pyramid, dim=-1) @ self.shares.softmax(dim=0))
