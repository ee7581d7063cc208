"""Batches from a user's own DataLoader: uint8 RGB clips (B, T, size, size, 3), and each one's accident time (B,)."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.batches import ScoringBatch, TrainingBatch, frame_labels
from roadrisk.datamodules.video.labels import Timeline
from roadrisk.datamodules.video.motion import with_motion
from roadrisk.datamodules.video.records import GAZE_SIZE, Event
from roadrisk.datamodules.video.source import FrameSpec

SHAPE = "uint8 RGB clips (B, T, size, size, 3) and their accidents' times in seconds (B,), with NaN for none"


def clips_of(batch: Any) -> tuple[Tensor, Tensor]:
    """Clips without times have no accident."""
    clips, *rest = batch if isinstance(batch, list | tuple) else [batch]
    if not (
        isinstance(clips, Tensor) and clips.dtype == torch.uint8 and clips.shape[2:] == (clips.shape[-2],) * 2 + (3,)
    ):
        found = f"{clips.dtype} {tuple(clips.shape)}" if isinstance(clips, Tensor) else type(clips).__name__
        raise UserError(f"A batch must be {SHAPE}. This one has {found}. Give a DataModule as datamodule=.")
    times = rest[0] if rest else torch.full((len(clips),), math.nan)
    if times.shape != (len(clips),) or not times.is_floating_point() or (times <= 0).any():
        raise UserError(f"A batch must be {SHAPE}. This one's times are {times.flatten()[:4].tolist()}.")
    return clips, times


def frames_of(clips: Tensor, spec: FrameSpec) -> Tensor:
    """The clips end to end, as the model takes them."""
    if clips.shape[2] != spec.size:
        raise UserError(f"This model takes frames of {spec.size} pixels, and these have {clips.shape[2]}.")
    if not spec.motion:
        return clips.flatten(0, 1)
    return torch.from_numpy(np.concatenate([with_motion(clip) for clip in clips.cpu().numpy()])).to(clips.device)


def _timelines(clips: Tensor, times: Tensor, spec: FrameSpec) -> list[Timeline]:
    time_s = np.round(np.arange(clips.shape[1]) / spec.rate, 6)
    return [Timeline.of(time_s, [] if math.isnan(time) else [Event(round(time, 5))]) for time in times.tolist()]


def training_batch(batch: Any, spec: FrameSpec) -> TrainingBatch:
    clips, times = clips_of(batch)
    (count, length), timelines = clips.shape[:2], _timelines(clips, times, spec)
    target, weight, lead_s, share = torch.from_numpy(np.hstack([frame_labels(one, count) for one in timelines]))
    share = share * torch.from_numpy(np.hstack([one.trainable for one in timelines]))
    gaze = torch.zeros(count * length, GAZE_SIZE, GAZE_SIZE, dtype=torch.uint8)
    windows = torch.arange(count).repeat_interleave(length), [length] * count, [""] * count
    return TrainingBatch(frames_of(clips, spec), gaze, target, weight, lead_s, share, *windows)


def scoring_batch(batch: Any, spec: FrameSpec, split: str, name: str) -> ScoringBatch:
    """Each clip is a video and a group of its own, named `name` and its place in the batch."""
    clips, times = clips_of(batch)
    rows = [
        {"split": split} | dict.fromkeys(["sample", "video", "group"], f"{name}-{number}") | vars(timeline)
        for number, timeline in enumerate(_timelines(clips, times, spec))
    ]
    spans = [(number * clips.shape[1], (number + 1) * clips.shape[1]) for number in range(len(clips))]
    return ScoringBatch(frames_of(clips, spec), "", False, 0, spans, rows)
