"""CAMERA, Figure 2, with the score, risk map and threshold of section 3.7."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from roadrisk.datamodules.video.records import GAZE_SIZE
from roadrisk.lightning_modules.anticipation.network import AnticipationNetwork, Decision, Encoded, as_log_map
from roadrisk.lightning_modules.backbones.image import Backbone
from roadrisk.lightning_modules.backbones.text import SentenceEncoder
from roadrisk.lightning_modules.camera.extraction import FramePathway, GazePathway, TextPathway
from roadrisk.lightning_modules.camera.fusion import FRAMES, GAZE, TEXT, AdaptiveHierarchicalFusion, Concatenation
from roadrisk.lightning_modules.camera.temporal import BiGRU, FrameByFrame

TEXT_TOKENS = 32
LAMBDA_LIMIT = 0.2
NO_GAZE = -1.0  # In place of its entropy.


def entropy(weights: Tensor) -> Tensor:
    """Of maps (N, cells), as if each cell were divided into the pixels of a gaze map. 1 is uniform."""
    p = F.normalize(weights.float(), p=1)
    return 1 - (p * (p * p.shape[1]).clamp(min=1e-12).log()).sum(dim=1) / math.log(GAZE_SIZE**2)


class AdaptiveThreshold(nn.Module):
    """Eq. 9, as the logit of tau (N,). Both of its terms are scaled to [0, 1], which keeps tau in [0.3, 0.7]."""

    def __init__(self) -> None:
        super().__init__()
        self.free = nn.Parameter(torch.zeros(2))

    @property
    def lambdas(self) -> Tensor:
        return LAMBDA_LIMIT * self.free.sigmoid()

    def forward(self, entropy: Tensor, context: Tensor) -> Tensor:
        size = context.square().mean(dim=1).add(1e-12).sqrt()
        tau = 0.5 + self.lambdas[0] * entropy - self.lambdas[1] * size / (1 + size)
        return (tau / (1 - tau)).log()


class CameraNetwork(AnticipationNetwork):
    def __init__(
        self,
        backbone: Backbone,
        sentences: SentenceEncoder,
        width: int,
        dropout: float,
        *,
        mfe: bool,
        ahf: bool,
        bigru: bool,
        reads_ahead: bool,
        map_evidence: bool,
        adaptive_threshold: bool,
    ) -> None:
        super().__init__()
        self.reads_ahead, self.maps_risk = reads_ahead and bigru, map_evidence
        self.frames = FramePathway(backbone, width, dropout, refine=mfe)
        self.sentences, grid = sentences, self.frames.grid
        self.text = TextPathway(sentences.no_text.shape[-1], width, grid, refine=mfe)
        self.gaze = GazePathway(width, grid, refine=mfe)
        self.fusion = AdaptiveHierarchicalFusion(width) if ahf else Concatenation(width)
        self.temporal = BiGRU(2 * width, width, reads_ahead=reads_ahead) if bigru else FrameByFrame(2 * width, width)
        self.psi = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.score = nn.Linear(3 * width, 1)
        self.query = nn.Linear(2 * width, width)
        self.threshold = AdaptiveThreshold() if adaptive_threshold else None

    def adapt(self, *, text: bool, gaze: bool) -> None:
        if text:
            self.sentences.check()
        self.query.requires_grad_(gaze or self.maps_risk)

    def embed_text(self, sentences: Sequence[str]) -> Tensor:
        return self.fusion.align(TEXT, self.text(self.sentences(sentences)))

    def encode(self, frames: Tensor, text: Tensor, gaze: Tensor | None, *, maps: bool) -> Encoded:
        # A driver who might be looking anywhere stands in for no gaze.
        looks = torch.full((1, GAZE_SIZE, GAZE_SIZE), 0.1, device=frames.device)
        if gaze is not None:
            peak = gaze.amax(dim=(1, 2), keepdim=True).float()
            looks = torch.where(peak > 0, gaze / peak.clamp(min=1), looks)
        align = self.fusion.align
        visual, context = self.fusion([align(FRAMES, self.frames(frames)), text, align(GAZE, self.gaze(looks))])
        spread = None if gaze is None else torch.where(peak[:, 0, 0] > 0, entropy(looks.flatten(1)), NO_GAZE)
        return Encoded(torch.cat([visual.mean(dim=(1, 2)), context], dim=1), visual, spread)

    def head(self, features: Tensor) -> Tensor:
        return self.temporal(features)

    def head_at(self, features: Tensor, step: Tensor) -> Tensor:
        return self.temporal.at(features, step)

    def decide(self, states: Tensor, encoded: Encoded, *, maps: bool) -> Decision:
        visual, context = encoded.maps, encoded.features.chunk(2, dim=1)[1]
        assert visual is not None
        logit = self.score(torch.cat([states, self.psi(context)], dim=1))[:, 0]  # Eq. 7
        match = (visual.flatten(1, 2) @ self.query(states)[..., None])[..., 0]  # Eq. 8, before its softmax
        if self.maps_risk:
            logit = logit + match.logsumexp(dim=1) - math.log(match.shape[1])
        # Without recorded gaze, the risk map is the best guess at how spread the driver's attention is.
        spread = entropy(match.detach().softmax(dim=1))
        if encoded.shift is not None:
            spread = torch.where(encoded.shift == NO_GAZE, spread, encoded.shift)
        shift = None if self.threshold is None else self.threshold(spread, context)
        return Decision(logit, as_log_map(match.unflatten(1, visual.shape[1:3])) if maps else None, shift)
