"""Looming's network: five linear heads on the same cues, which are trained apart and whose logits are averaged."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from roadrisk.lightning_modules.anticipation.network import (
    AnticipationNetwork,
    Decision,
    Encoded,
    as_log_map,
    window_rows,
)
from roadrisk.lightning_modules.backbones.image import resample
from roadrisk.lightning_modules.looming.cues import CUES, MotionBackbone, centres

STEP_S = 0.5
HORIZONS_S = tuple(STEP_S * i for i in range(1, 5))
LAGS = (1, 3)  # Frames back, against which a cell's appearance is compared.
SKETCH = 48  # Random directions that stand for a cell's appearance in that comparison.
USUAL_CHANGE, CHANGE_SPREAD = 0.4, 0.3  # Of one minus the cosine.
# Soft regions of the frame, the same on both sides: their distance from the middle, and their height.
REGIONS_X, REGIONS_Y = (0.0, 0.9), (-0.8, -0.4, 0.0, 0.4, 0.8)
REGIONS = len(REGIONS_X) * len(REGIONS_Y)
SMOOTHING = 0.3  # The frame before's share of a score.
REACH = max(LAGS) + 2  # Frames whose cells a score needs.
VOTES = (1.0, 1.0, 1.0, 1.5, 2.0)  # Weights in the mean. The two heads on appearance give smaller logits.


def _nearness(x: Tensor, middles: tuple[float, ...], spread: float) -> Tensor:
    gaps = torch.stack([x - middle for middle in middles], dim=-1)
    return (-((gaps / spread) ** 2) / 2).softmax(dim=-1)


def regions(x: Tensor, y: Tensor) -> Tensor:
    """Each cell's share in each region (B, cells, REGIONS), from the cells' columns and rows (B, side)."""
    across, down = _nearness(x.abs(), REGIONS_X, 0.35), _nearness(y, REGIONS_Y, 0.25)
    return (down[:, :, None, :, None] * across[:, None, :, None, :]).flatten(3).flatten(1, 2)


def ahead(side: int, spread: float) -> Tensor:
    """Weights (side * side,) that favour the road ahead, and sum to 1."""
    x = centres(side)
    return (-(x**2 + (x[:, None] - 0.1) ** 2) / (2 * spread**2)).flatten().softmax(dim=0)


def earlier(x: Tensor, lag: int) -> Tensor:
    """Each step of (B, T, ...) replaced by the one `lag` before, or else by the first."""
    return x.index_select(1, (torch.arange(x.shape[1], device=x.device) - lag).clamp(min=0))


def mean_before(x: Tensor) -> Tensor:
    """Each step of (B, T, F) replaced by the mean of those before it. The first stays."""
    return earlier(x.cumsum(dim=1) / torch.arange(1, x.shape[1] + 1, device=x.device)[:, None], 1)


class Readout(nn.Linear):
    """Logits for the horizons. They share one direction, and each departs a little from it."""

    def __init__(self, inputs: int, scale: float) -> None:
        super().__init__(inputs, 1 + len(HORIZONS_S))
        self.scale = scale
        nn.init.zeros_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        linear = F.linear(x, self.weight) * self.scale
        return linear[..., :1] + 0.3 * linear[..., 1:] + self.bias[:1] + self.bias[1:]


class CellLayer(nn.Module):
    """Hidden units (B, T, cells, width) from each cell's cues, the frame's mean cues, and the cell's place."""

    def __init__(self, cues: int, width: int) -> None:
        super().__init__()
        self.own, self.frame = nn.Linear(cues, width), nn.Linear(cues, width, bias=False)
        self.place = nn.Linear(REGIONS, width, bias=False)

    def forward(self, cues: Tensor, shares: Tensor) -> Tensor:
        return (self.own(cues) + self.frame(cues.mean(dim=2, keepdim=True)) + self.place(shares)).relu()


class LoomingNetwork(AnticipationNetwork):
    """The five heads read: the most alarming cell; hidden units by region; the bare cues by region; how the road ahead
    looks; and how that differs from the window so far."""

    maps_risk = True
    fine_sketch: Tensor
    coarse_sketch: Tensor
    fine_ahead: Tensor
    coarse_ahead: Tensor
    prior: Tensor
    votes: Tensor

    def __init__(self, backbone: MotionBackbone, width: int, jitter: float) -> None:
        super().__init__()
        self.frames, self.jitter = backbone, jitter
        (self.side, _, fine), (self.coarse_side, _, self.coarse), _ = backbone.shapes
        self.register_buffer("fine_sketch", torch.randn(fine, SKETCH))
        self.register_buffer("coarse_sketch", torch.randn(self.coarse, SKETCH))
        self.register_buffer("fine_ahead", ahead(self.side, 0.35))
        self.register_buffer("coarse_ahead", ahead(self.coarse_side, 0.35))
        self.register_buffer("prior", ahead(self.side, 0.45).log())
        self.register_buffer("votes", torch.tensor(VOTES)[:, None], persistent=False)
        cues, self.cells = CUES + 2 * len(LAGS), self.side**2
        self.spot_cells, self.spot = CellLayer(cues, width), Readout(width + REGIONS, 1.5)
        self.region_cells, self.region = CellLayer(cues, width), Readout(width * REGIONS, 8 / width)
        self.linear = Readout(cues * REGIONS, 1.0)
        self.looks, self.novelty = Readout(self.coarse, 0.1), Readout(self.coarse + fine, 0.1)
        self.timing = nn.Linear(len(VOTES) * len(HORIZONS_S), len(HORIZONS_S) - 1)
        self.sizes = [self.cells * CUES, self.cells * SKETCH, self.coarse_side**2 * SKETCH, self.coarse + fine]

    def encode(self, frames: Tensor, text: Tensor, gaze: Tensor | None, *, maps: bool) -> Encoded:
        fine, coarse, cues = (level.flatten(1, 2) for level in self.frames(frames))
        sketches = F.normalize(fine @ self.fine_sketch, dim=-1), F.normalize(coarse @ self.coarse_sketch, dim=-1)
        looks = self.coarse_ahead @ coarse.clamp(max=4), self.fine_ahead @ fine
        return Encoded(torch.cat([part.flatten(1) for part in (cues, *sketches, *looks)], dim=1))

    def _changes(self, sketch: Tensor, side: int) -> Tensor:
        """How much each cell's appearance has changed over each lag, (B, T, cells, lags)."""
        sketch = sketch.unflatten(2, (side, side, SKETCH))
        change = torch.stack([1 - (sketch * earlier(sketch, lag)).sum(dim=-1) for lag in LAGS], dim=-1)
        change = resample(change.flatten(0, 1), self.side).reshape(*sketch.shape[:2], self.cells, len(LAGS))
        return (change - USUAL_CHANGE) / CHANGE_SPREAD

    def _shares(self, count: int, device: torch.device) -> Tensor:
        """In training, each window's camera seems zoomed and aimed a little differently."""
        x = y = centres(self.side, device)[None]
        if self.training:
            zoom_x, zoom_y, pan, tilt = self.jitter * torch.randn(4, count, 1, device=device)
            x, y = x * (1 + zoom_x) + 0.7 * pan, y * (1 + zoom_y) + tilt
        return regions(x, y)[:, None]

    def _states(self, features: Tensor, usual_looks: Tensor) -> Tensor:
        """Per step: the cells' evidence, the smoothed logit, and each head's logit for each horizon."""
        flow, fine, coarse, looks = features.split(self.sizes, dim=2)
        changes = self._changes(fine, self.side), self._changes(coarse, self.coarse_side)
        cues = torch.cat([flow.unflatten(2, (self.cells, CUES)), *changes], dim=3)
        shares = self._shares(features.shape[0], features.device)

        def by_region(x: Tensor) -> Tensor:
            return (shares.transpose(2, 3) @ x).flatten(2) * (REGIONS / self.cells / 2)

        hidden = torch.cat([self.spot_cells(cues, shares), shares.expand(*cues.shape[:3], REGIONS)], dim=3)
        evidence = self.spot(hidden) + self.prior[:, None]
        moving = evidence.logsumexp(dim=2), self.region(by_region(self.region_cells(cues, shares)))
        looking = self.looks(looks[..., : self.coarse]), self.novelty(looks - usual_looks)
        heads = torch.cat([*moving, self.linear(by_region(cues)), *looking], dim=2)
        mean = heads.unflatten(2, (len(VOTES), -1)).mean(dim=3) @ self.votes / sum(VOTES)
        return torch.cat([evidence.mean(dim=3), torch.lerp(mean, earlier(mean, 1), SMOOTHING), heads], dim=2)

    def head(self, features: Tensor) -> Tensor:
        return self._states(features, mean_before(features[..., -self.sizes[-1] :]))

    def trailing_states(self, features: Tensor, starts: Tensor, ends: Tensor, window: int) -> Tensor:
        """The same, without the cells of the frames that are too old to matter."""
        usual = mean_before(features[:, -self.sizes[-1] :][window_rows(starts, ends, window)])
        firsts, each = torch.maximum(starts, ends - REACH + 1), torch.arange(ends.shape[0], device=ends.device)
        rows = window_rows(firsts, ends, REACH)
        return self._states(features[rows], usual[each[:, None], rows - starts[:, None]])[each, ends - firsts]

    def _map(self, evidence: Tensor) -> Tensor:
        around = F.avg_pool2d(evidence.unflatten(1, (1, self.side, self.side)), 3, 1, 1, count_include_pad=False)
        return as_log_map(around[:, 0])

    def decide(self, states: Tensor, encoded: Encoded, *, maps: bool) -> Decision:
        """`extra` has the heads' logits, and then those of each shorter horizon given a collision within the last."""
        evidence, logit, heads = states.split([self.cells, 1, states.shape[1] - self.cells - 1], dim=1)
        sooner = self.timing(heads.detach() / len(VOTES))
        ttc_s = STEP_S * (0.5 + (-sooner).sigmoid().sum(dim=1))
        risk_map = self._map(evidence) if maps else None
        return Decision(logit[:, 0], risk_map, None, ttc_s, torch.cat([heads, sooner], dim=1))
