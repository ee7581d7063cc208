"""The LightningModule of every video model: its loss, and scoring through encoder and head."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import polars as pl
import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor
from torch.nn import functional as F

from roadrisk.core.errors import UserError, option
from roadrisk.datamodules.video import clips
from roadrisk.datamodules.video.batches import ScoringBatch, TrainingBatch
from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.datamodule import VideoDataModule
from roadrisk.datamodules.video.features import FeatureCache
from roadrisk.datamodules.video.source import FrameSpec
from roadrisk.lightning_modules.anticipation.network import AnticipationNetwork, Decision, Encoded
from roadrisk.lightning_modules.anticipation.probing import makes_maps, reads_ahead
from roadrisk.lightning_modules.backbones.image import AT_ONCE
from roadrisk.lightning_modules.base import Module
from roadrisk.lightning_modules.devices import in_float32
from roadrisk.metrics.anticipation import Anticipation, Frames, best_threshold, risk_loss

CPU_CHUNK, GPU_CHUNK = 64, 1024
ADALEA_FPS, ADALEA_GAMMA = 20, 5  # F is DAD's, so the weights fall as fast in time at any rate of ours.
GPU_AT_ONCE, SAMPLE_FRAMES = 256, 256
FIRST_COLUMNS = ("split", "sample", "video", "group", "time_s", "risk")
LOGGED = ("auc", "auc_matched", "ap", "mauc", "precision", "recall", "f1", "lead_s")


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
    """A model subclasses this, and builds an `AnticipationNetwork`.

    Args:
        inputs: How video becomes input. Default: as the DataModule or the first clip says.
        monitor: The validation metric that picks the best checkpoint and stops training.
        positive_weight: Weight of the accident class in the loss.
        gaze_weight: Weight of the gaze maps' KL divergence in the loss.
        threshold: A fixed alarm threshold. Default: the one with the best F1 on validation.
        adalea: Use AdaLEA's weights: a frame counts in full as far before the accident as the model warned on
            validation in the last epoch, and a little further.
        compile: Train the encoder through `torch.compile`. That takes minutes at first, and pays on a GPU.
    """

    task = "anticipation"
    Inputs = FrameSpec
    FITTED = ("threshold",)
    UNIT = "frames"
    KEY: ClassVar = ["split", "sample", "time_s"]
    MOTION: ClassVar[bool] = False  # Whether its frames come with their motion planes.
    network: AnticipationNetwork
    gaze_trained: Tensor
    reached_lead_s: Tensor
    compiled: Any = None
    causal = True  # Whether a fit refuses a network whose score reads later frames.

    def __init__(
        self,
        inputs: FrameSpec | None = None,
        monitor: Literal["auc", "ap", "auc_matched", "mauc", "loss"] = "auc",
        positive_weight: float = 1.0,
        gaze_weight: float = 0.2,
        threshold: float | None = None,
        adalea: bool = False,
        compile: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(inputs, monitor, **kwargs)
        self.check_ranges(positive_weight=(1e-3, 1e3), gaze_weight=(0, 1e3), threshold=(0, 1))
        self.positive_weight, self.adalea = positive_weight, adalea
        self.loss_weights = {"risk_loss": 1.0, "gaze_loss": gaze_weight}
        self.fits_threshold = threshold is None
        self.threshold = 0.5 if threshold is None else threshold
        self.trains_maps = False
        self.register_buffer("gaze_trained", torch.tensor(False))
        self.register_buffer("reached_lead_s", torch.tensor(0.0))

    @property
    def frames(self) -> FrameSpec:
        return self.inputs

    def data_options(self, dataset: str) -> dict[str, Any]:
        return super().data_options(dataset) | {"motion": self.MOTION}

    @classmethod
    def inputs_of(cls, data: Any, options: Mapping[str, Any]) -> FrameSpec:
        if not isinstance(data, VideoDataModule):
            length, size = clips.clips_of(next(iter(data)))[0].shape[1:3]
            return FrameSpec(size, window_s=length / FrameSpec.rate, bilateral=False, motion=cls.MOTION)
        return data.source.frames

    def configure_model(self) -> None:
        if self.inputs is not None and self.inputs.motion != self.MOTION:
            raise UserError(f"This model needs --data.motion {str(self.MOTION).lower()}.")
        super().configure_model()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        """A threshold that the options fix stays."""
        super().set_extra_state(state if self.fits_threshold else state | {"fitted": {}})

    @property
    def has_maps(self) -> bool:
        """Whether anything has trained the network's maps."""
        return self.network.maps_risk or bool(self.gaze_trained)

    def adapt(self, *, text: bool, gaze: bool) -> None:
        """Get ready to train on data that has, or lacks, sentences and gaze maps."""
        self.trains_maps = gaze and self.loss_weights["gaze_loss"] > 0 and makes_maps(self.network, self.frames)
        self.gaze_trained |= self.trains_maps
        self.network.adapt(text=text, gaze=self.trains_maps)

    def start_fit(self) -> None:
        self.adapt(**self.data.teaches if self.data else {"text": False, "gaze": False})

    def on_fit_start(self) -> None:
        """A new backbone is standardised on training frames."""
        if (backbone := self.network.backbone) is not None and not backbone.centre.any():
            if self.data:
                sample = torch.from_numpy(self.data.training_sample(SAMPLE_FRAMES))
            else:
                sample = clips.training_batch(next(iter(self.loader("train"))), self.frames).frames
            with in_float32(self.device):
                backbone.standardise(sample.to(self.device))
        self._check_causal()

    def on_train_epoch_end(self) -> None:
        if self.current_epoch == 0:  # Weights that start at zero hide what they will read.
            self._check_causal()

    def _check_causal(self) -> None:
        if self.causal and not self.hparams.get("read_ahead") and reads_ahead(self.network, self.frames):
            raise UserError(
                f"{type(self).__name__}'s score at a frame depends on later frames, which live use would not have. "
                "`encode` must treat each frame alone, and step t of `head` may read steps 0 to t only."
            )

    def cache_features(self, videos: Sequence[Video], start: float) -> FeatureCache | None:
        """The features of these videos, where the backbone is frozen and the disk has room.

        They are stored as float16, so on a GPU with mixed precision they are computed in it too.
        """
        if (backbone := self.network.backbone) is None or not backbone.frozen:
            return None
        device = backbone.centre.device
        mixed = device.type == "cuda" and self.trainer.precision != "32-true"

        @torch.no_grad()
        def extract(frames: np.ndarray, half: bool = mixed) -> np.ndarray:
            with in_float32(device), torch.autocast(device.type, torch.float16, enabled=half):
                rows = backbone.extract(torch.from_numpy(frames).to(device)).half()
            return extract(frames, half=False) if half and not rows.isfinite().all() else rows.cpu().numpy()

        cache = FeatureCache("f16" * mixed + backbone.identity(), backbone.width)
        return cache if cache.fill(videos, extract, AT_ONCE if device.type == "cpu" else GPU_AT_ONCE, start) else None

    def on_train_start(self) -> None:
        super().on_train_start()
        self.compiled = torch.compile(self.network.encode) if self.hparams.compile else None

    def on_train_end(self) -> None:
        self.compiled = None

    def encode(
        self, frames: Tensor, sentences: Sequence[str], sentence_of: Tensor, gaze: Tensor | None, *, maps: bool
    ) -> Encoded:
        """Encode frames of any windows together, in chunks that fit the processor's cache."""
        text, parts = self.network.embed_text(sentences), []
        chunk, multiple = (CPU_CHUNK, 8) if frames.is_cpu else (GPU_CHUNK, 32)
        encode = self.compiled if self.compiled and self.training else self.network.encode
        for rows in torch.arange(len(frames), device=frames.device).split(chunk):
            # Half-precision kernels are built per shape, so a few repeated frames are cheaper than a new shape.
            if self.training:
                rows = torch.cat([rows, rows[:1].expand(-len(rows) % multiple)])
            some = frames.index_select(0, rows), text.index_select(0, sentence_of[rows])
            parts.append(encode(*some, None if gaze is None else gaze[rows], maps=maps))
        fields: Any = (None if x[0] is None else torch.cat(x)[: len(frames)].float() for x in zip(*parts, strict=True))
        return Encoded(*fields)

    def frame_weights(self, batch: TrainingBatch) -> Tensor:
        """A positive frame counts exp(-seconds to go).

        With AdaLEA (Suzuki et al., CVPR 2018) it counts exp(-max(0, d - F x ATTC - gamma)), with d frames to go.
        """
        weight = batch.weight
        if self.adalea:
            too_early = ADALEA_FPS * (batch.lead_s - self.reached_lead_s) - ADALEA_GAMMA
            weight = (-too_early.clamp(min=0)).exp().masked_fill(batch.target == 0, 1)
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
            weight = self.frame_weights(batch)
            losses = {name: (x * batch.share).sum() for name, x in self.frame_losses(batch, decision, weight).items()}
        return losses | {"loss": torch.stack([self.loss_weights[name] * x for name, x in losses.items()]).sum()}

    def training_step(self, batch: Any) -> Tensor:
        if not isinstance(batch, TrainingBatch):
            batch = move_data_to_device(clips.training_batch(batch, self.frames), self.device)
        losses = self.losses(batch)
        logged = {f"train/{name}": loss for name, loss in losses.items()}
        self.log_dict(logged, on_step=False, on_epoch=True, batch_size=len(batch.lengths), sync_dist=True)
        return losses["loss"]

    def _decisions(self, batch: ScoringBatch, gaze: Tensor | None, *, maps: bool) -> list[Decision]:
        """Always in float32, so that scores do not depend on the hardware or on rounding in a batch."""
        first, decisions = torch.zeros(len(batch.frames), dtype=torch.long, device=self.device), []
        with in_float32(self.device):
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

    def forward(self, frames: Tensor) -> Tensor:
        """The risk (B, T) at each frame of uint8 RGB clips (B, T, size, size, 3), at the model's frame rate."""
        self.require_network()
        batch = clips.scoring_batch(frames, self.frames, "", "")
        return torch.stack([decision.logit.sigmoid() for decision in self._decisions(batch, None, maps=False)])

    def sample_rows(self, batch: ScoringBatch, scores: Scores) -> list[pl.DataFrame]:
        """Each sample's rows of the predictions table."""
        tables = []
        for number, names in enumerate(batch.rows):
            if scores.risks[number].isnan().any():
                raise UserError(f"The score on {names['video']} is not a number. Try a lower {option('lr')}.")
            columns = {"risk": scores.risks, "threshold": scores.thresholds, "ttc_s": scores.ttc_s}
            found = {name: each[number][-len(names["time_s"]) :].numpy() for name, each in columns.items() if each}
            table = pl.DataFrame(names | found).fill_nan(None)
            tables.append(table.select(*FIRST_COLUMNS, pl.exclude(FIRST_COLUMNS)))
        return tables

    def score_rows(self, batch: Any, *, testing: bool) -> tuple[pl.DataFrame, Scores]:
        if not isinstance(batch, ScoringBatch):
            batch = clips.scoring_batch(batch, self.frames, *self.name_batch())
        scores = self.score(batch, maps=testing and self.has_maps and (batch.has_gaze or self.network.maps_risk))
        return pl.concat(self.sample_rows(batch, scores)), scores

    def measure(self, rows: pl.DataFrame, *, fit: bool) -> dict[str, float]:
        frames = Frames(rows)
        risk = frames.column("risk")
        if fit and self.fits_threshold:
            self.threshold = best_threshold(frames, risk)
        threshold = self.threshold if self.fits_threshold else frames.column("threshold")
        figures = Anticipation(frames, risk, threshold).point()
        if fit:
            self.reached_lead_s.fill_(figures["lead_s_at_10pct"]).nan_to_num_()
        return {name: figures[name] for name in LOGGED} | {"loss": risk_loss(frames, risk)}
