"""The LightningModule of every video model: loss, optimiser, and scoring through encoder and head."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import lightning as L
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.optim import lr_scheduler

from datamodules.errors import UserError, suggest
from datamodules.video.batches import ScoringBatch, TrainingBatch
from datamodules.video.source import FrameSpec, check_range
from lightning_modules.anticipation.network import AnticipationNetwork, Encoded

CPU_CHUNK, GPU_CHUNK = 64, 1024


class Scores(NamedTuple):
    risks: list[Tensor]  # one (T,) per sample of the batch
    maps: Tensor | None  # (N, 64, 64) probabilities


class AnticipationModule(L.LightningModule):
    """A model's folder subclasses this, and sets `network`.

    Args:
        frames: How video becomes input. Set by the run, from `--data.*`.
        lr: Adam's learning rate.
        lr_scales: Factors on `lr` for parts of the network, by attribute name.
        schedule: Halve the rate when validation stalls, divide it by 10 every 5 epochs, or warm up and anneal.
        monitor: The validation metric that picks the best checkpoint and stops training.
        patience: Epochs without a better `monitor` before training stops.
        positive_weight: Weight of the accident class in the loss.
        gaze_weight: Weight of the gaze maps' KL divergence in the loss.
        threshold: A fixed alarm threshold. Default: the one with the best F1 on validation.
    """

    network: AnticipationNetwork

    def __init__(
        self,
        frames: FrameSpec,
        lr: float = 1e-4,
        lr_scales: dict[str, float] | None = None,
        schedule: Literal["plateau", "step", "cosine"] = "plateau",
        monitor: Literal["auc", "ap", "auc_matched", "mauc", "loss"] = "auc",
        patience: int = 15,
        positive_weight: float = 1.0,
        gaze_weight: float = 0.2,
        threshold: float | None = None,
    ) -> None:
        super().__init__()
        check_range("--model.lr", lr, 0, 1)
        check_range("--model.patience", patience, 1, 10_000)
        check_range("--model.positive_weight", positive_weight, 1e-3, 1e3)
        check_range("--model.gaze_weight", gaze_weight, 0, 1e3)
        check_range("--model.threshold", threshold, 0, 1)
        self.frames, self.lr, self.lr_scales, self.schedule = frames, lr, lr_scales or {}, schedule
        self.monitor, self.patience = f"val/{monitor}", patience
        self.monitor_mode: Literal["min", "max"] = "min" if monitor == "loss" else "max"
        self.positive_weight, self.gaze_weight = positive_weight, gaze_weight
        self.fits_threshold = threshold is None
        self.threshold = 0.5 if threshold is None else threshold
        self.trains_maps = False
        # What rebuilds this model, and what it was fitted on. See checkpoints.py.
        self.card: dict[str, Any] = {}

    def adapt(self, *, text: bool, gaze: bool) -> None:
        """Get ready to train on data that has, or lacks, sentences and gaze maps."""
        parts = dict(self.network.named_children())
        for name in self.lr_scales.keys() - parts.keys():
            raise UserError(f"--model.lr_scales: the network has no part {name}. {suggest(name, parts)}")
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

    def configure_optimizers(self) -> OptimizerLRScheduler:
        by_rate: dict[float, list[Tensor]] = {}
        for name, weight in self.network.named_parameters():
            if weight.requires_grad:
                by_rate.setdefault(self.lr * self.lr_scales.get(name.split(".")[0], 1), []).append(weight)
        groups = [{"params": weights, "lr": rate} for rate, weights in by_rate.items()]
        optimizer = torch.optim.Adam(groups)
        schedule: Any
        if self.schedule == "plateau":
            plateau = lr_scheduler.ReduceLROnPlateau(optimizer, self.monitor_mode, 0.5, self.patience // 3)
            every = self.trainer.check_val_every_n_epoch or 1
            schedule = {"scheduler": plateau, "monitor": self.monitor, "frequency": every}
        elif self.schedule == "step":
            schedule = lr_scheduler.StepLR(optimizer, 5, 0.1)
        else:
            steps = max(int(self.trainer.estimated_stepping_batches), 20)
            cosine = lr_scheduler.OneCycleLR(optimizer, list(by_rate), steps, pct_start=0.1, cycle_momentum=False)
            schedule = {"scheduler": cosine, "interval": "step"}
        return {"optimizer": optimizer, "lr_scheduler": schedule}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["roadrisk"] = self.card | {"threshold": self.threshold}
