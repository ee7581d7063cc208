"""CAMERA's options, and the losses of Eq. 10."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from roadrisk.core.errors import UserError, option
from roadrisk.datamodules.video.batches import TrainingBatch
from roadrisk.datamodules.video.source import FrameSpec
from roadrisk.lightning_modules.anticipation.base import AnticipationModule
from roadrisk.lightning_modules.anticipation.network import Decision
from roadrisk.lightning_modules.backbones.image import DEFAULT_BACKBONE, Backbone
from roadrisk.lightning_modules.backbones.text import SentenceEncoder
from roadrisk.lightning_modules.camera.network import TEXT_TOKENS, CameraNetwork


class CAMERA(AnticipationModule):
    """CAMERA.

    Args:
        mfe: Use Multi-Modal Feature Extraction. Without, each modality is only projected.
        ahf: Use Adaptive Hierarchical Fusion. Without, the modalities are concatenated.
        bigru: Use the Bi-GRU. Without, each frame is scored alone.
        read_ahead: Let the Bi-GRU read the later frames of its window, as the paper does. Not possible in live use.
        map_evidence: Add the risk map's evidence to the score, which trains the map also without gaze.
        adaptive_threshold: Move the threshold by Eq. 9, around 0.5 or `threshold`.
        backbone: The name of a timm model.
        pretrained: Start it from its pretrained weights.
        freeze_backbone: Keep its weights fixed.
        width: Channels of the fused maps, and of each GRU; a multiple of 16.
        dropout: Of the backbone's channels.
        focal_gamma: The focal loss's exponent.
        smooth_weight: Weight of the smoothness loss.
        text_model: A BERT-like model, by its Hugging Face name or its folder.
        text_width: That model's hidden size.
    """

    HALF_ON_CPU = False

    def __init__(
        self,
        mfe: bool = True,
        ahf: bool = True,
        bigru: bool = True,
        read_ahead: bool = False,
        map_evidence: bool = True,
        adaptive_threshold: bool = True,
        backbone: str = DEFAULT_BACKBONE,
        pretrained: bool = True,
        freeze_backbone: bool = True,
        width: int = 64,
        dropout: float = 0.5,
        focal_gamma: float = 2.0,
        smooth_weight: float = 0.1,
        text_model: str = "google-bert/bert-base-uncased",
        text_width: int = 768,
        **kwargs: Any,
    ) -> None:
        self.follow_recipe("camera", kwargs)
        super().__init__(**kwargs)
        self.check_ranges(
            width=(16, 1024), dropout=(0, 0.9), focal_gamma=(0, 10), smooth_weight=(0, 1e3), text_width=(1, 16384)
        )
        if width % 16:
            raise UserError(f"{option('width')} {width}: must be a multiple of 16.")
        self.focal_gamma = focal_gamma
        self.loss_weights |= {"risk_loss": 0.0, "focal_loss": 1.0, "smooth_loss": smooth_weight}
        self.fits_threshold &= not adaptive_threshold

    def build(self, inputs: FrameSpec) -> CameraNetwork:
        o = self.hparams
        parts = {name: o[name] for name in ("mfe", "ahf", "bigru", "map_evidence", "adaptive_threshold")}
        frames = Backbone("backbone", o.backbone, inputs.size, 2, pretrained=o.pretrained, frozen=o.freeze_backbone)
        text = SentenceEncoder(o.text_model, o.text_width, TEXT_TOKENS, finetune=False)
        return CameraNetwork(frames, text, o.width, o.dropout, reads_ahead=o.read_ahead, **parts)

    def frame_losses(self, batch: TrainingBatch, decision: Decision, weight: Tensor) -> dict[str, Tensor]:
        """The focal loss is on the margin between score and threshold, which is what trains Eq. 9's lambdas."""
        margin = decision.logit if decision.shift is None else decision.logit - decision.shift
        right = margin * (2 * batch.target - 1)
        focal = -weight * torch.exp(self.focal_gamma * F.logsigmoid(-right)) * F.logsigmoid(right)
        risk = decision.logit.sigmoid()
        jump = risk.diff(prepend=risk[:1]) * (batch.window.diff(prepend=batch.window[:1]) == 0)
        return super().frame_losses(batch, decision, weight) | {"focal_loss": focal, "smooth_loss": jump.square()}
