"""EAR-CCPM-Net, Figure 2: fusion, semantic context transfer, and the two outputs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch_geometric.nn import DenseGCNConv

from roadrisk.lightning_modules.anticipation.network import AnticipationNetwork, Encoded, as_log_map
from roadrisk.lightning_modules.backbones.text import SentenceEncoder
from roadrisk.lightning_modules.ear.ccpm import CCPM, CrossModalFusion, SharedAttention
from roadrisk.lightning_modules.ear.layers import MHSA, Linear

WIDTH = 120
TEXT_TOKENS = 15
CONTEXT_WIDTH = 512
STATE_WIDTH = 256


class SemanticGraph(nn.Module):
    """One GCN layer over the tokens, (N, L, D) to (N, L, 512). Edges weigh the tokens' distance.

    Every node is every node's neighbour, so the residual is what keeps them apart.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gcn = DenseGCNConv(width, CONTEXT_WIDTH)
        self.residual = Linear(width, CONTEXT_WIDTH, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # The subtraction below cancels digits.
            gram = x.float() @ x.float().transpose(1, 2)
            square = gram.diagonal(dim1=1, dim2=2)
            distance = (square[:, :, None] + square[:, None] - 2 * gram).clamp(min=1e-4).sqrt()
            adjacency = distance / distance.amax(dim=(1, 2), keepdim=True)
        residual = self.residual(x)
        return self.gcn(x, adjacency).to(residual.dtype) + residual


class GazeDecoder(nn.Module):
    """Log-probability maps (N, 64, 64) of the driver's gaze, from the vision nodes (N, grid², 512)."""

    def __init__(self, grid: int) -> None:
        super().__init__()
        self.grid = grid
        self.attention = MHSA(CONTEXT_WIDTH)
        self.stages = nn.Sequential(
            *self._stage(CONTEXT_WIDTH, 64), *self._stage(64, 16), nn.Conv2d(16, 1, 3, padding=1, bias=False)
        )

    @staticmethod
    def _stage(channels: int, out: int) -> list[nn.Module]:
        # Group norm, since batch norm would tie a map to the frames beside it.
        convolution = nn.Conv2d(channels, out, 3, padding=1)
        return [convolution, nn.GroupNorm(4, out), nn.ReLU(), nn.Upsample(scale_factor=2, mode="bilinear")]

    def forward(self, nodes: Tensor) -> Tensor:
        image = (nodes + self.attention(nodes)).unflatten(1, (self.grid, self.grid)).permute(0, 3, 1, 2)
        return as_log_map(self.stages(image)[:, 0])


class EARNetwork(AnticipationNetwork):
    """The whole network, from its replaceable parts."""

    def __init__(
        self,
        stem: nn.Module,
        grid: int,
        sentences: SentenceEncoder,
        ccpm: CCPM,
        *,
        shared_attention: bool,
        cross_modal: bool,
    ) -> None:
        super().__init__()
        self.cells = grid**2
        self.stem, self.sentences, self.ccpm = stem, sentences, ccpm
        self.text_projection = nn.Sequential(Linear(sentences.no_text.shape[-1], WIDTH), nn.GELU())
        self.shared_attention = SharedAttention(WIDTH) if shared_attention else nn.Identity()
        self.cross_modal = CrossModalFusion(WIDTH) if cross_modal else None
        self.graph = SemanticGraph(ccpm.out_width)
        self.gaze_decoder = GazeDecoder(grid)
        self.gru = nn.GRU(CONTEXT_WIDTH, STATE_WIDTH, batch_first=True)
        self.classifier = nn.Sequential(
            nn.Dropout(0.3), Linear(STATE_WIDTH, 64), nn.ReLU(), nn.Dropout(0.2), Linear(64, 1)
        )

    def adapt(self, *, text: bool, gaze: bool) -> None:
        if text:
            self.sentences.check()
        self.gaze_decoder.requires_grad_(gaze)

    def embed_text(self, sentences: Sequence[str]) -> Tensor:
        return self.shared_attention(self.text_projection(self.sentences(sentences)))

    def encode(self, frames: Tensor, text: Tensor, gaze: Tensor | None, *, maps: bool) -> Encoded:
        vision = self.shared_attention(self.stem(frames))
        if self.cross_modal is not None:
            text = self.cross_modal(text, vision)
        nodes = self.graph(self.ccpm(torch.cat([vision, text], dim=1)))
        return Encoded(nodes.amax(dim=1), self.gaze_decoder(nodes[:, : self.cells]) if maps else None)

    def head(self, features: Tensor) -> Tensor:
        # The maximum over nodes has a large common offset, which would saturate the gates.
        states, _ = self.gru(F.layer_norm(features, (CONTEXT_WIDTH,)))
        return self.classifier(states)[..., 0]
