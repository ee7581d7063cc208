"""The LightningModule of every video model: its loss, and scoring through encoder and head."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from datamodules.errors import check_range
from datamodules.video.batches import ScoringBatch, TrainingBatch
from datamodules.video.source import FrameSpec
from lightning_modules.anticipation.network import AnticipationNetwork, Encoded
from lightning_modules.base import Module

CPU_CHUNK, GPU_CHUNK = 64, 1024


class Scores(NamedTuple):
    risks: list[Tensor]  # one (T,) per sample of the batch
    maps: Tensor | None  # (N, 64, 64) probabilities


class AnticipationModule(Module):
    """A model's folder subclasses this, and sets `network`.

    Args:
        inputs: How video becomes input. Set by the run, from `--data.*`.
        monitor: The validation metric that picks the best checkpoint and stops training.
        positive_weight: Weight of the accident class in the loss.
        gaze_weight: Weight of the gaze maps' KL divergence in the loss.
        threshold: A fixed alarm threshold. Default: the one with the best F1 on validation.
    """

    task = "anticipation"
    Inputs = FrameSpec
    FITTED = ("threshold",)
    UNIT = "frames"
    network: AnticipationNetwork

    def __init__(
        self,
        inputs: FrameSpec,
        monitor: Literal["auc", "ap", "auc_matched", "mauc", "loss"] = "auc",
        positive_weight: float = 1.0,
        gaze_weight: float = 0.2,
        threshold: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(monitor, **kwargs)
        check_range("--model.positive_weight", positive_weight, 1e-3, 1e3)
        check_range("--model.gaze_weight", gaze_weight, 0, 1e3)
        check_range("--model.threshold", threshold, 0, 1)
        self.frames, self.positive_weight, self.gaze_weight = inputs, positive_weight, gaze_weight
        self.fits_threshold = threshold is None
        self.threshold = 0.5 if threshold is None else threshold
        self.trains_maps = False

    def adapt(self, *, text: bool, gaze: bool) -> None:
        """Get ready to train on data that has, or lacks, sentences and gaze maps."""
        self.trains_maps = gaze and self.gaze_weight > 0
        self.network.adapt(text=text, gaze=self.trains_maps)

    def encode(self, frames: Tensor, sentences: Sequence[str], sentence_of: Tensor, *, maps: bool) -> Encoded:
        """Encode frames of any windows together, in chunks that fit the processor's cache."""
        text = self.network.embed_text(sentences).index_select(0, sentence_of)
        chunk, multiple = (CPU_CHUNK, 8) if frames.is_cpu else (GPU_CHUNK, 32)
        parts = []
        for some_frames, some_text in zip(frames.split(chunk), text.split(chunk), strict=True):
            # Half-precision kernels are built per shape, so a few repeated frames are cheaper than a new shape.
            if self.training and (extra := -len(some_frames) % multiple):
                some_frames, some_text = (
                    torch.cat([x, x[:1].expand(extra, *x.shape[1:])]) for x in (some_frames, some_text)
                )
            parts.append(self.network.encode(some_frames, some_text, maps=maps))
        decoded = [part.maps for part in parts if part.maps is not None]
        features = torch.cat([part.features for part in parts])[: len(frames)].float()
        return Encoded(features, torch.cat(decoded)[: len(frames)] if decoded else None)

    def losses(self, batch: TrainingBatch) -> dict[str, Tensor]:
        """Each loss as a mean over windows of the mean over their frames, so passes add up to the batch."""
        encoded = self.encode(batch.frames, batch.sentences, batch.window, maps=self.trains_maps)
        with torch.autocast(self.device.type, enabled=False):
            windows = pad_sequence(list(encoded.features.split(batch.lengths)), batch_first=True)
            logits = torch.cat([row[:n] for row, n in zip(self.network.head(windows), batch.lengths, strict=True)])
            weight = batch.weight * (1 + (self.positive_weight - 1) * batch.target)
            per_frame = {
                "risk_loss": F.binary_cross_entropy_with_logits(logits, batch.target, weight, reduction="none")
            }
            if encoded.maps is not None:  # A frame without gaze has an all-zero target, and no loss.
                gaze = F.normalize(batch.gaze.flatten(1).float(), p=1)
                per_frame["gaze_loss"] = F.kl_div(encoded.maps.flatten(1), gaze, reduction="none").sum(dim=1)
        losses = {name: (loss * batch.share).sum() for name, loss in per_frame.items()}
        return losses | {"loss": losses["risk_loss"] + self.gaze_weight * losses.get("gaze_loss", 0)}

    def training_step(self, batch: TrainingBatch) -> Tensor:
        losses = self.losses(batch)
        logged = {f"train/{name}": loss for name, loss in losses.items()}
        self.log_dict(logged, on_step=False, on_epoch=True, batch_size=len(batch.lengths), sync_dist=True)
        return losses["loss"]

    def score(self, batch: ScoringBatch, *, maps: bool) -> Scores:
        """Scores are always float32, so that they do not depend on the hardware or on rounding in a batch."""
        first = torch.zeros(len(batch.frames), dtype=torch.long, device=self.device)
        with torch.autocast(self.device.type, enabled=False):
            features, log_maps = self.encode(batch.frames, [batch.sentence], first, maps=maps)
            logits = [self.network.trailing_logits(features[a:b], self.frames.window) for a, b in batch.spans]
        return Scores([x.cpu().double().sigmoid() for x in logits], None if log_maps is None else log_maps.exp().cpu())

    def validation_step(self, batch: ScoringBatch) -> Any:
        return self.score(batch, maps=False)

    def test_step(self, batch: ScoringBatch, batch_idx: int, dataloader_idx: int = 0) -> Any:
        return self.score(batch, maps=batch.has_gaze)
