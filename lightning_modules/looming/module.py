"""Looming's options, and its loss at several horizons."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from roadrisk.core.errors import check_range
from roadrisk.datamodules.video.batches import TrainingBatch
from roadrisk.datamodules.video.source import FrameSpec
from roadrisk.lightning_modules.anticipation.base import AnticipationModule
from roadrisk.lightning_modules.anticipation.network import Decision
from roadrisk.lightning_modules.backbones.image import DEFAULT_BACKBONE
from roadrisk.lightning_modules.looming.cues import MotionBackbone
from roadrisk.lightning_modules.looming.network import HORIZONS_S, LoomingNetwork

# Of a frame whose accident comes, but after the horizon. Such frames look much like those just within it.
LATER_WEIGHT = 0.1


class Looming(AnticipationModule):
    """Looming.

    Args:
        backbone: The name of a timm model.
        pretrained: Start it from its pretrained weights.
        freeze_backbone: Keep its weights fixed.
        width: Hidden units per cell.
        jitter: How far the camera's zoom and aim seem to vary in training, as a share of half the frame.
    """

    HALF_ON_CPU = False
    MOTION = True

    def __init__(
        self,
        backbone: str = DEFAULT_BACKBONE,
        pretrained: bool = True,
        freeze_backbone: bool = True,
        width: int = 16,
        jitter: float = 0.05,
        **kwargs: Any,
    ) -> None:
        self.follow_recipe("looming", kwargs)
        super().__init__(**kwargs)
        self.check_ranges(width=(1, 1024), jitter=(0, 0.5))
        self.loss_weights |= {"risk_loss": 0.0, "horizon_loss": 1.0, "timing_loss": 0.2}

    def build(self, inputs: FrameSpec) -> LoomingNetwork:
        check_range("--data.size", inputs.size, 64, 1024)
        o = self.hparams
        frames = MotionBackbone(o.backbone, inputs, pretrained=o.pretrained, frozen=o.freeze_backbone)
        return LoomingNetwork(frames, o.width, o.jitter)

    def frame_losses(self, batch: TrainingBatch, decision: Decision, weight: Tensor) -> dict[str, Tensor]:
        """Each head answers alone, for each horizon, whether the accident comes within it.

        Frames after the accident are left out: a crash is easy to see, and teaches little about the next.
        """
        assert decision.extra is not None
        last = len(HORIZONS_S) - 1
        heads, sooner = decision.extra[:, :-last].unflatten(1, (-1, len(HORIZONS_S))), decision.extra[:, -last:]
        within, before = torch.stack([batch.lead_s <= h for h in HORIZONS_S], dim=1).float(), ~(batch.lead_s <= 0)
        # Horizons already favour the last moments, so only what an option adds to the usual weights is applied.
        positive = (weight / batch.weight.clamp(min=1e-6))[:, None]
        weights = torch.where(within > 0, positive, 1 - (1 - LATER_WEIGHT) * batch.target[:, None])
        each = F.binary_cross_entropy_with_logits(heads, within[:, None].expand_as(heads), reduction="none")
        timing = F.binary_cross_entropy_with_logits(sooner, within[:, :last], reduction="none").mean(dim=1)
        return super().frame_losses(batch, decision, weight) | {
            "horizon_loss": (each.mean(dim=1) * weights).mean(dim=1) * before,
            "timing_loss": timing * before * within[:, last],
        }
