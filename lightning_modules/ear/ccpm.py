"""The Cross-modal Collaborative Perception Mechanism, section 3.2."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from roadrisk.lightning_modules.ear.layers import (
    CGFN,
    HEADS,
    MHCA,
    MHSA,
    Linear,
    attend,
    branch_output,
    dot_product_attention,
)

HYPOTHESES = 3
BLOCKS = 3


class SharedAttention(nn.Module):
    """Eq. 4: one self-attention layer whose weights serve vision and text alike."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = MHSA(width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x + self.attention(x))


class CrossModalFusion(nn.Module):
    """The rest of the Fusion module, Eq. 5-14: text tokens (N, 15, D) that have read the frame."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = MHCA(width)
        self.norm = nn.LayerNorm(width)
        self.cgfn = CGFN(width, grid=0)

    def forward(self, text: Tensor, vision: Tensor) -> Tensor:
        return self.cgfn(self.norm(text + self.attention(text, vision)))


class PositionAwareAttention(nn.Module):
    """One block of a T2I-SFLayer, from CAP: eight query heads share one key and one value."""

    def __init__(self, width: int, tokens: int, dropout: float) -> None:
        super().__init__()
        self.position = nn.Parameter(torch.randn(tokens, width) * 0.1)
        self.query = Linear(width, width)
        self.key, self.value = (
            nn.Sequential(Linear(width, 2 * width), nn.ReLU(), Linear(2 * width, width // HEADS)) for _ in range(2)
        )
        self.out = branch_output(width, width)
        self.feed_forward = nn.Sequential(Linear(width, 4 * width), nn.GELU(), branch_output(4 * width, width))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.position.to(x.dtype)
        # With key and value shared, the heads are simply eight times as many queries.
        query = self.query(x).view(len(x), 1, x.shape[1] * HEADS, -1)
        heads = dot_product_attention(query, self.key(x)[:, None], self.value(x)[:, None], scale=0.25)
        x = self.norms[0](x + self.dropout(self.out(heads.reshape(x.shape))))
        return self.norms[1](x + self.dropout(self.feed_forward(x)))


class T2ISFLayer(nn.Module):
    """Text-to-Image Shift Fusion: an earlier stage's vision tokens gate the current ones."""

    def __init__(self, width: int, cells: int, tokens: int, dropout: float) -> None:
        super().__init__()
        self.cells = cells
        self.blocks = nn.Sequential(*(PositionAwareAttention(width, tokens, dropout) for _ in range(BLOCKS)))

    def forward(self, x: Tensor, earlier: Tensor | None) -> Tensor:
        if earlier is not None:
            x = x * F.pad(1 + earlier[:, : self.cells], (0, 0, 0, x.shape[1] - self.cells), value=1.0)
        return self.blocks(x)


class ResidualAttention(nn.Module):
    """Eq. 15-19, and again Eq. 22-26."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = MHSA(width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.attention(self.norm(x))


class SingleEnhanced(nn.Sequential):
    """The Single Enhanced module, Eq. 15-21."""

    def __init__(self, width: int, grid: int) -> None:
        super().__init__(ResidualAttention(width), CGFN(width, grid))


class CrossHypothesisInteraction(nn.Module):
    """Eq. 22-35: three levels (N, L, D) attend to each other, and are joined into (N, L, 3D)."""

    def __init__(self, width: int, grid: int) -> None:
        super().__init__()
        self.within = nn.ModuleList(ResidualAttention(width) for _ in range(HYPOTHESES))
        self.qkv = nn.ModuleList(Linear(width, 3 * width) for _ in range(HYPOTHESES))
        self.norm = nn.LayerNorm(HYPOTHESES * width)
        self.cgfn = CGFN(HYPOTHESES * width, grid)

    def forward(self, levels: list[Tensor]) -> Tensor:
        levels = [within(z) for within, z in zip(self.within, levels, strict=True)]
        projected = [qkv(z).tensor_split([z.shape[-1]], dim=-1) for qkv, z in zip(self.qkv, levels, strict=True)]
        crossed = []
        for i, (query, _) in enumerate(projected):
            others = torch.cat([key_value for j, (_, key_value) in enumerate(projected) if j != i], dim=1)
            crossed.append(levels[i] + attend(query, *others.chunk(2, dim=-1)))
        z = self.norm(torch.cat(crossed, dim=-1))
        return z + self.cgfn(z)


class CCPM(nn.Module):
    """The stages after Fusion. Stage i has the T2I-SFLayer and a Single Enhanced module while each lasts."""

    def __init__(
        self,
        width: int,
        grid: int,
        tokens: int,
        *,
        t2i_layers: int,
        single_enhanced: int,
        cross_hypothesis: bool,
        dropout: float,
    ) -> None:
        super().__init__()
        self.t2i_layers = t2i_layers
        # As in CAP, every stage uses the same T2I weights.
        self.t2i = T2ISFLayer(width, grid**2, tokens, dropout) if t2i_layers else None
        self.enhanced = nn.ModuleList(SingleEnhanced(width, grid) for _ in range(single_enhanced))
        self.interaction = CrossHypothesisInteraction(width, grid) if cross_hypothesis else None
        self.out_width = width * (HYPOTHESES if cross_hypothesis else 1)

    def forward(self, x: Tensor) -> Tensor:
        levels = [x] * HYPOTHESES  # The input stands in where there are fewer than three stages.
        for stage in range(max(self.t2i_layers, len(self.enhanced))):
            if self.t2i is not None and stage < self.t2i_layers:
                x = self.t2i(x, levels[-2] if stage else None)
            if stage < len(self.enhanced):
                x = self.enhanced[stage](x)
            levels.append(x)
        return x if self.interaction is None else self.interaction(levels[-HYPOTHESES:])
