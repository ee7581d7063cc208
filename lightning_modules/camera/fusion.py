"""Section 3.4, Adaptive Hierarchical Fusion: three maps (N, h, w, c) into F_visual and F_context."""

import torch
from torch import Tensor, nn

from roadrisk.lightning_modules.backbones.image import resample

FRAMES, TEXT, GAZE = range(3)
MODALITIES, BASES = 3, 4
COARSER = (2, 4)


class BasisProjection(nn.Module):
    """Eq. 3: a 1 x 1 convolution whose kernel is a mix of K bases, chosen from the map's own mean."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.bases = nn.Parameter(torch.eye(width) + torch.randn(BASES, width, width) * 0.3 * width**-0.5)
        self.mix = nn.Sequential(nn.Linear(width, width // 4), nn.GELU(), nn.Linear(width // 4, BASES))

    def forward(self, x: Tensor) -> Tensor:
        kernels = self.mix(x.mean(dim=(1, 2))).softmax(dim=1) @ self.bases.flatten(1)
        return (x.flatten(1, 2) @ kernels.unflatten(1, self.bases.shape[1:])).view_as(x)


class HSFA(nn.Module):
    """Hierarchical Scale Fusion with Attention: a softmax over a modality's pyramid, which gives M_i."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = nn.Linear(width, 1 + len(COARSER))

    def forward(self, x: Tensor) -> Tensor:
        shares = self.attention(x.mean(dim=(1, 2))).softmax(dim=1)[:, :, None, None, None]
        grid, coarse = x.shape[1], None
        for level, scale in reversed(list(enumerate(COARSER, 1))):  # From the coarsest up, as one sum.
            side = -(-grid // scale)
            own = resample(x, side) * shares[:, level]
            coarse = own if coarse is None else own + resample(coarse, side)
        assert coarse is not None
        return torch.addcmul(resample(coarse, grid), x, shares[:, 0])


class CoAT(nn.Module):
    """Cross-Modal Co-Activation: Eq. 2's channel weights beta (N, i, j, c), from the modalities' means (N, 3, c)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = nn.TransformerEncoderLayer(width, 4, 2 * width, 0.0, batch_first=True, norm_first=True)
        self.gate = nn.Linear(2 * width, width)

    def forward(self, means: Tensor) -> Tensor:
        x = self.attention(means)
        own = x[:, :, None].expand(-1, -1, MODALITIES, -1)
        return self.gate(torch.cat([own, own * x[:, None]], dim=-1)).sigmoid()


def correspondence(maps: list[Tensor]) -> list[Tensor]:
    """PCN: Eq. 2's gamma, for each modality i the cosine (N, cells, j) with each j at the same place."""
    lengths = [(x * x).sum(dim=-1).add(1e-6).rsqrt() for x in maps]
    cosine = {
        (i, j): (maps[i] * maps[j]).sum(dim=-1) * lengths[i] * lengths[j] for i in range(MODALITIES) for j in range(i)
    }
    one = torch.ones_like(lengths[0])
    return [
        torch.stack([cosine.get((max(i, j), min(i, j)), one) for j in range(MODALITIES)], dim=-1)
        for i in range(MODALITIES)
    ]


class AdaptiveHierarchicalFusion(nn.Module):
    """Eq. 2 is taken place by place, since Eq. 8 needs the places. BiBA is the two basis projections at the end."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.alignment = BasisProjection(width)  # The dynamic convolution, whose filters the modalities share.
        self.hsfa = nn.ModuleList(HSFA(width) for _ in range(MODALITIES))
        self.coat = CoAT(width)
        self.visual, self.context = BasisProjection(width), BasisProjection(width)

    def align(self, modality: int, x: Tensor) -> Tensor:
        """The steps that a modality takes alone, so that a sentence takes them once for all its frames."""
        return self.hsfa[modality](self.alignment(x))

    def forward(self, aligned: list[Tensor]) -> tuple[Tensor, Tensor]:
        """F_visual (N, h, w, c), and F_context's mean (N, c), which is all of it that is used."""
        maps = [x.flatten(1, 2) for x in aligned]
        beta = self.coat(torch.stack(torch.broadcast_tensors(*(x.mean(dim=1) for x in maps)), dim=1))
        first, second, third = (maps[i] * (gamma @ beta[:, i]) for i, gamma in enumerate(correspondence(maps)))
        fused = (first + second + third).view_as(aligned[0])
        return self.visual(fused), self.context(fused.mean(dim=(1, 2), keepdim=True))[:, 0, 0]


class Concatenation(nn.Module):
    """In place of the fusion, in Table 5's model B: the maps side by side, through one linear layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(MODALITIES * width, 2 * width)

    def align(self, modality: int, x: Tensor) -> Tensor:
        return x

    def forward(self, aligned: list[Tensor]) -> tuple[Tensor, Tensor]:
        visual, context = self.linear(torch.cat(torch.broadcast_tensors(*aligned), dim=-1)).chunk(2, dim=-1)
        return visual, context.mean(dim=(1, 2))
