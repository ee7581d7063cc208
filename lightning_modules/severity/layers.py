"""Parts that several severity networks share."""

import math
from typing import Any

import torch
from torch import Tensor, nn

HEADS = 8


def encoder(
    width: int, layers: int, dropout: float, *, pre_norm: bool, feed_forward: int | None = None
) -> nn.Sequential:
    """Eq. 5-10 on tokens (N, L, width). Pre-norm moves each LayerNorm to the start of its branch."""
    options: dict[str, Any] = {"batch_first": True, "norm_first": pre_norm}
    stack = [
        nn.TransformerEncoderLayer(width, HEADS, feed_forward or 4 * width, dropout, **options) for _ in range(layers)
    ]
    return nn.Sequential(*stack, *([nn.LayerNorm(width)] if pre_norm and layers else []))


def classifier(width: int, classes: int, dropout: float) -> nn.Sequential:
    """Step 4's head: width, 256, classes."""
    return nn.Sequential(nn.Linear(width, 256), nn.ReLU(), nn.Dropout(dropout), nn.Linear(256, classes))


class Float32LSTM(nn.LSTM):
    """Under any autocast, cuDNN would run an LSTM in float16, where gradients vanish unless the loss is scaled."""

    def forward(self, x: Tensor) -> Any:  # type: ignore[override]
        with torch.autocast(x.device.type, enabled=False):
            return super().forward(x.float())


class VariableTokens(nn.Module):
    """A token (N, V, width) per variable: its own direction times its value, plus its own offset."""

    def __init__(self, variables: int, width: int) -> None:
        super().__init__()
        self.direction = nn.Parameter(torch.randn(variables, width))
        self.offset = nn.Parameter(torch.randn(variables, width) * 0.3)

    def forward(self, x: Tensor) -> Tensor:
        return (x[..., None] - 0.5) * self.direction + self.offset


def sinusoids(length: int, width: int) -> Tensor:
    """Eq. 4's positional encoding."""
    angles = torch.arange(length)[:, None] * torch.exp(torch.arange(0, width, 2) * -math.log(10_000) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)
