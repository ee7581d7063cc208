"""The LightningModule of every video model: its loss, and scoring through encoder and head."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from roadrisk.core.errors import UserError, check_range
from roadrisk.datamodules.video.batches import ScoringBatch, TrainingBatch
from roadrisk.datamodules.video.source import FrameSpec
from roadrisk.lightning_modules.anticipation.network import AnticipationNetwork, Decision, Encoded
from roadrisk.lightning_modules.base import Module

CPU_CHUNK, GPU_CHUNK = 64, 1024
ADALEA_MARGIN_S = 0.25


class Scores(NamedTuple):
    """Each has a tensor per sample of the batch."""

    risks: list[Tensor]  # (T,)
    thresholds: list[Tensor]  # (T,)
    maps: list[Tensor] | None  # (T, 64, 64) probabilities
    ttc_s: list[Tensor] | None  # (T,)


def shifted(threshold: float | Tensor, shift: Tensor) -> Tensor:
    """The threshold with `shift` added to its logit. Exact where that is 0."""
    return threshold / (threshold + (1 - threshold) * (-shift).exp())


class AnticipationModule(Module):
    """A model's folder subclasses this, and sets `network`.

    Args:
        inputs: How video becomes input. Set by the run, from `--data.*`.
        monitor: The validation metric that picks the best checkpoint and stops training.
        positive_weight: Weight of the accident class in the loss.
        gaze_weight: Weight of the gaze maps' KL divergence in the loss.
        threshold: A fixed alarm threshold. Default: the one with the best F1 on validation.
        adalea: Use AdaLEA's weights: a frame counts in full as far before the accident as the model warned on
            validation in the last epoch, and a little further.
    """

    task = "anticipation"
    Inputs = FrameSpec
    FITTED = ("threshold",)
    UNIT = "frames"
    MOTION: ClassVar[bool] = False  # Whether its frames come with their motion planes.
    network: AnticipationNetwork
    gaze_trained: Tensor
    reached_lead_s: Tensor

    def __init__(
        self,
        inputs: FrameSpec,
        monitor: Literal["auc", "ap", "auc_matched", "mauc", "loss"] = "auc",
        positive_weight: float = 1.0,
        gaze_weight: float = 0.2,
        threshold: float | None = None,
        adalea: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(monitor, **kwargs)
        check_range("--model.positive_weight", positive_weight, 1e-3, 1e3)
        check_range("--model.gaze_weight", gaze_weight, 0, 1e3)
        check_range("--model.threshold", threshold, 0, 1)
        if inputs.motion != self.MOTION:
            raise UserError(f"This model needs --data.motion {str(self.MOTION).lower()}.")
        self.frames, self.positive_weight, self.adalea = inputs, positive_weight, adalea
        self.loss_weights = {"risk_loss": 1.0, "gaze_loss": gaze_weight}
        self.fits_threshold = threshold is None
        self.threshold = 0.5 if threshold is None else threshold
        self.trains_maps = False
        self.register_buffer("gaze_trained", torch.tensor(False))
        self.register_buffer("reached_lead_s", torch.tensor(0.0))

    @property
    def has_maps(self) -> bool:
        """Whether anything has trained the network's maps."""
        return self.network.maps_risk or bool(self.gaze_trained)

    def adapt(self, *, text: bool, gaze: bool) -> None:
        """Get ready to train on data that has, or lacks, sentences and gaze maps."""
        self.trains_maps = gaze and self.loss_weights["gaze_loss"] > 0
        self.gaze_trained |= self.trains_maps
        self.network.adapt(text=text, gaze=self.trains_maps)

    def encode(
        self, frames: Tensor, sentences: Sequence[str], sentence_of: Tensor, gaze: Tensor | None, *, maps: bool
    ) -> Encoded:
        """Encode frames of any windows together, in chunks that fit the processor's cache."""
        text, parts = self.network.embed_text(sentences), []
        chunk, multiple = (CPU_CHUNK, 8) if frames.is_cpu else (GPU_CHUNK, 32)
        for rows in torch.arange(len(frames), device=frames.device).split(chunk):
            # Half-precision kernels are built per shape, so a few repeated frames are cheaper than a new shape.
            if self.training:
                rows = torch.cat([rows, rows[:1].expand(-len(rows) % multiple)])
            some = frames.index_select(0, rows), text.index_select(0, sentence_of[rows])
            parts.append(self.network.encode(*some, None if gaze is None else gaze[rows], maps=maps))
        fields: Any = (None if x[0] is None else torch.cat(x)[: len(frames)].float() for x in zip(*parts, strict=True))
        return Encoded(*fields)

    def frame_weights(self, batch: TrainingBatch) -> Tensor:
        """A positive frame counts exp(-seconds to go). AdaLEA (Suzuki et al., CVPR 2018) forgives some of those."""
        weight = batch.weight
        if self.adalea:
            weight = (weight * (self.reached_lead_s + ADALEA_MARGIN_S).exp()).clamp(max=1)
        return weight * (1 + (self.positive_weight - 1) * batch.target)

    def frame_losses(self, batch: TrainingBatch, decision: Decision, weight: Tensor) -> dict[str, Tensor]:
        """Each loss of `loss_weights`, per frame. `weight` is each frame's in the loss on its class."""
        losses = {
            "risk_loss": F.binary_cross_entropy_with_logits(decision.logit, batch.target, weight, reduction="none")
        }
        if decision.maps is not None:  # A frame without gaze has an all-zero target, and no loss.
            gaze = F.normalize(batch.gaze.flatten(1).float(), p=1)
            losses["gaze_loss"] = F.kl_div(decision.maps.flatten(1), gaze, reduction="none").sum(dim=1)
        return losses

    def losses(self, batch: TrainingBatch) -> dict[str, Tensor]:
        """Each loss as a mean over windows of the mean over their frames, so passes add up to the batch."""
        encoded = self.encode(batch.frames, batch.sentences, batch.window, batch.given_gaze, maps=self.trains_maps)
        with torch.autocast(self.device.type, enabled=False):
            states = self.network.window_states(encoded.features, batch.lengths)
            decision = self.network.decide(states, encoded, maps=self.trains_maps)
            if self.trains_maps and decision.maps is None:  # This network makes none, though the data has gaze.
                self.gaze_trained.fill_(False)
            weight = self.frame_weights(batch)
            losses = {name: (x * batch.share).sum() for name, x in self.frame_losses(batch, decision, weight).items()}
        return losses | {"loss": torch.stack([self.loss_weights[name] * x for name, x in losses.items()]).sum()}

    def training_step(self, batch: TrainingBatch) -> Tensor:
        losses = self.losses(batch)
        logged = {f"train/{name}": loss for name, loss in losses.items()}
        self.log_dict(logged, on_step=False, on_epoch=True, batch_size=len(batch.lengths), sync_dist=True)
        return losses["loss"]

    def _decisions(self, batch: ScoringBatch, gaze: Tensor | None, *, maps: bool) -> list[Decision]:
        """Always in float32, so that scores do not depend on the hardware or on rounding in a batch."""
        first, decisions = torch.zeros(len(batch.frames), dtype=torch.long, device=self.device), []
        with torch.autocast(self.device.type, enabled=False):
            encoded = self.encode(batch.frames, [batch.sentence], first, gaze, maps=maps)
            for start, stop in batch.spans:
                parts: Any = (None if x is None else x[start:stop] for x in encoded)
                sample = Encoded(*parts)
                states = self.network.sequence_states(sample.features, self.frames.window)
                decisions.append(self.network.decide(states, sample, maps=maps))
        return decisions

    def score(self, batch: ScoringBatch, *, maps: bool) -> Scores:
        decisions = blind = self._decisions(batch, batch.given_gaze, maps=maps)
        if maps and batch.given_gaze is not None:  # A map that was given the gaze would be scored on copying it.
            blind = self._decisions(batch, None, maps=True)
        shifts = (torch.zeros_like(d.logit) if d.shift is None else d.shift for d in decisions)
        return Scores(
            [d.logit.cpu().double().sigmoid() for d in decisions],
            [shifted(self.threshold, shift.cpu().double()) for shift in shifts],
            [d.maps.exp().cpu() for d in blind if d.maps is not None] or None,
            [d.ttc_s.cpu().double() for d in decisions if d.ttc_s is not None] or None,
        )

    def validation_step(self, batch: ScoringBatch) -> Any:
        return self.score(batch, maps=False)

    def test_step(self, batch: ScoringBatch, batch_idx: int, dataloader_idx: int = 0) -> Any:
        return self.score(batch, maps=self.has_maps and (batch.has_gaze or self.network.maps_risk))
