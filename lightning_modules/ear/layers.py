"""Attention and the gated feed-forward network. Tokens are (N, L, D), vision tokens first."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HEADS = 8


def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """On a CPU, tokens (N, L, D) go through a 1 x 1 convolution: its float32 kernels beat the matrix product's."""
    if x.dim() != 3 or not x.is_cpu or torch.is_autocast_enabled("cpu") or torch.compiler.is_exporting():
        return F.linear(x, weight, bias)
    image = x.contiguous().unsqueeze(1).permute(0, 3, 1, 2)
    return F.conv2d(image, weight[..., None, None], bias).permute(0, 2, 3, 1).squeeze(1)


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def dot_product_attention(q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    """Eq. 3 on (N, heads, L, d), by the fastest route for the device."""
    if q.is_cpu and q.dtype != torch.float32:  # The fused kernel's backward pass is 15x slower there.
        return (q @ (k * scale).transpose(-1, -2)).softmax(dim=-1) @ v
    width = q.shape[-1]
    if width % 8:  # Fused kernels want a multiple of 8, and zeros change no product.
        q, k, v = (F.pad(x, (0, -width % 8)) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, scale=scale)[..., :width]


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Eq. 3 on each of the heads, concatenated: (N, Lq, D) from (N, Lq, D) and twice (N, Lk, D)."""
    q, k, v = (x.unflatten(-1, (HEADS, -1)).transpose(1, 2) for x in (query, key, value))
    return dot_product_attention(q, k, v, q.shape[-1] ** -0.5).transpose(1, 2).flatten(2)


def branch_output(features: int, width: int) -> Linear:
    """The last layer of a residual branch. It starts small, so that the deep stack starts near the identity."""
    layer = Linear(features, width)
    with torch.no_grad():
        layer.weight *= 0.1
        layer.bias.zero_()
    return layer


class MHSA(nn.Module):
    """Multi-head self-attention, Eq. 1-3."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv = Linear(width, 3 * width)
        self.out = branch_output(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(attend(*self.qkv(x).chunk(3, dim=-1)))


class MHCA(nn.Module):
    """Multi-head cross-modal attention, Eq. 5-6: text asks, vision answers."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = Linear(width, width)
        self.key_value = Linear(width, 2 * width)
        self.out = Linear(width, width)

    def forward(self, text: Tensor, vision: Tensor) -> Tensor:
        return self.out(attend(self.query(text), *self.key_value(vision).chunk(2, dim=-1)))


class DepthwisePair(nn.Module):
    """Eq. 9-12 before the GELU: kernel 3 on one half of the channels, kernel 5 on the other.

    With the small kernel padded by zeros, both halves are one convolution over (N, H, W, D).
    """

    def __init__(self, width: int, *, flat: bool) -> None:
        super().__init__()
        half = width // 2
        self.small = nn.Conv2d(half, half, (1, 3) if flat else 3, groups=half)
        self.large = nn.Conv2d(half, half, (1, 5) if flat else 5, groups=half)
        self.rows = 0 if flat else 1

    def forward(self, x: Tensor) -> Tensor:
        assert self.small.bias is not None and self.large.bias is not None
        weight = torch.cat([F.pad(self.small.weight, (1, 1, self.rows, self.rows)), self.large.weight])
        bias = torch.cat([self.small.bias, self.large.bias])
        y = F.conv2d(x.permute(0, 3, 1, 2), weight, bias, padding=(2 * self.rows, 2), groups=len(bias))
        return y.permute(0, 2, 3, 1).flatten(1, 2)


class CGFN(nn.Module):
    """Cross-Gated Feedforward Network, Eq. 8-14.

    The first `grid` x `grid` tokens are convolved as an image, and the rest as a sentence.
    """

    def __init__(self, width: int, grid: int) -> None:
        super().__init__()
        self.grid = grid
        self.first = Linear(width, width)
        self.vision = DepthwisePair(width, flat=False) if grid else None
        self.text = DepthwisePair(width, flat=True)
        self.pointwise = Linear(width, width)
        self.second = Linear(width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        cells = self.grid**2
        vision, text = F.gelu(self.first(x)).split([cells, x.shape[1] - cells], dim=1)
        y = self.text(text.contiguous()[:, None])
        if self.vision is not None:
            y = torch.cat([self.vision(vision.contiguous().unflatten(1, (self.grid, self.grid))), y], dim=1)
        # Nothing stands between Eq. 13 and Eq. 14's projection, so they are applied as one.
        y = linear(F.gelu(y), self.second.weight @ self.pointwise.weight, self.second(self.pointwise.bias))
        return self.norm(x + y)
