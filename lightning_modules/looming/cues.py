"""What the flow says about each cell of a frame. Nothing here is learnt, and no cue knows left from right."""

import torch
from torch import Tensor
from torch.nn import functional as F

from roadrisk.datamodules.video.motion import FLOW_STEPS, FLOW_UNIT, STILL
from roadrisk.datamodules.video.source import FrameSpec
from roadrisk.lightning_modules.backbones.image import Backbone, resample

CUES = 14
FLOW_PX = 4  # The flow is no finer than this.
FIT_ROUNDS, FIT_FLOOR = 4, 0.02
# Below these, a cue is mostly noise: speed in half frames per second, its gradient per second, and grey levels.
SPEED, GRADIENT, GREY = 0.05, 0.5, 4.0


def centres(side: int, device: torch.device | None = None) -> Tensor:
    """Of the cells along one side, from -1 to 1."""
    return (2 * torch.arange(side, device=device) + 1) / side - 1


def without_ego_motion(flow: Tensor) -> Tensor:
    """Flow (N, 2, s, s) less the affine flow that fits most of it: the camera's turning, shaking and advance.

    The fit has the least absolute error, by reweighting, so that a road user hardly pulls it.
    """
    x = centres(flow.shape[-1], flow.device)
    weight, rest = torch.ones_like(flow[:, :1]), flow
    for _ in range(FIT_ROUNDS):
        weight = weight / weight.sum(dim=(2, 3), keepdim=True)
        terms = [torch.ones_like(weight), x.expand_as(weight), x[:, None].expand_as(weight), rest]
        for _ in range(3):  # Gram-Schmidt, since ONNX has no solver.
            term, weighted = terms[0], weight * terms[0]
            along = term / (weighted * term).sum(dim=(2, 3), keepdim=True)
            terms = [other - along * (weighted * other).sum(dim=(2, 3), keepdim=True) for other in terms[1:]]
        (rest,) = terms
        weight = 1 / (_length(rest) + FIT_FLOOR)
    return rest


def _length(flow: Tensor) -> Tensor:
    return flow.square().sum(dim=1, keepdim=True).sqrt()


def motion_cues(planes: Tensor, rate: float) -> Tensor:
    """Cues (N, CUES, s / 4, s / 4) on a logarithmic scale, from uint8 motion planes (N, s, s, 4)."""
    rows = planes.flatten(2).unflatten(1, (-1, FLOW_PX)).float().mean(dim=2).unflatten(2, (-1, planes.shape[3]))
    levels = F.avg_pool2d(rows.permute(0, 3, 1, 2), (1, FLOW_PX)).contiguous() - STILL
    flow = (levels[:, :2] / FLOW_STEPS).sinh() * (FLOW_UNIT * rate * 2 / planes.shape[1])
    own, side = without_ego_motion(flow), flow.shape[-1]
    inward = (-centres(side, flow.device).sign() * own[:, :1]).relu()
    edged = F.pad(flow, (1, 1, 1, 1), mode="replicate") * (side / 4)
    across, down = edged[..., 1:-1, 2:] - edged[..., 1:-1, :-2], edged[..., 2:, 1:-1] - edged[..., :-2, 1:-1]
    wider, taller = across[:, :1], down[:, 1:]
    speeds = [_length(flow), _length(own), own.abs(), inward]
    # What grows both ways at a rate r reaches the camera in 1 / r seconds.
    gradients = [(wider + taller).relu(), (-wider - taller).relu(), 2.5 * torch.minimum(wider, taller).relu()]
    scaled = [torch.cat(speeds, 1) / SPEED, torch.cat([*gradients, across.abs(), down.abs()], 1) / GRADIENT]
    return torch.cat([*scaled, 2 * levels[:, 2:].abs() / GREY], dim=1).log1p()


class MotionBackbone(Backbone):
    """A backbone's two feature maps, and the motion cues as a third, on the grid of the first.

    The cues are cached with the features, so a change to them needs a new `VERSION` of the frame cache.
    """

    def __init__(self, name: str, spec: FrameSpec, *, pretrained: bool, frozen: bool) -> None:
        super().__init__("backbone", name, spec.size, 2, pretrained=pretrained, frozen=frozen, cues=CUES)
        self.rate = spec.rate

    def extract(self, frames: Tensor) -> Tensor:
        cues = resample(motion_cues(frames[..., 3:], self.rate).permute(0, 2, 3, 1), self.shapes[-1][0])
        return torch.cat([super().extract(frames[..., :3]), cues.flatten(1)], dim=1)
