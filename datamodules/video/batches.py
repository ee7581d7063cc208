"""The two kinds of batch, and the datasets that make them from the cache."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from roadrisk.datamodules.video import augmentation
from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.features import FeatureCache
from roadrisk.datamodules.video.labels import Timeline
from roadrisk.datamodules.video.motion import with_motion
from roadrisk.datamodules.video.source import VideoSource
from roadrisk.datamodules.video.windows import SEGMENT_FRAMES, Segment, Span, segments


@dataclass
class TrainingBatch:
    """B windows of any length, packed end to end into N frames, so that no padding is encoded."""

    frames: Tensor  # (N, H, W, 3) uint8, or a frozen backbone's features (N, D) of them
    gaze: Tensor  # (N, 64, 64) uint8, all zero where a frame has none
    target: Tensor  # (N,) 0 or 1
    weight: Tensor  # (N,)
    lead_s: Tensor  # (N,) seconds to the accident, NaN for none
    share: Tensor  # (N,) sums to 1 / B over each window
    window: Tensor  # (N,) each frame's window
    lengths: list[int]
    sentences: list[str]  # one per window; empty where absent or dropped
    given_gaze: Tensor | None = None  # `gaze` as an input: also all zero where dropped, and None without any

    def __len__(self) -> int:
        return len(self.frames)

    def pin_memory(self) -> "TrainingBatch":
        pinned: Any = {name: x.pin_memory() for name, x in vars(self).items() if isinstance(x, Tensor)}
        return replace(self, **pinned)


@dataclass
class ScoringBatch:
    """One segment of one video, so a score has no batch mates."""

    frames: Tensor  # (N, H, W, 3) uint8, or a frozen backbone's features (N, D) of them
    sentence: str
    has_gaze: bool
    index: int  # in its ScoringSet
    spans: list[tuple[int, int]]  # each sample's frames within the segment
    # For each sample: its names and times in the predictions table. Frames before the first of those are context.
    rows: list[dict[str, Any]]
    given_gaze: Tensor | None = None  # (N, 64, 64) uint8

    def pin_memory(self) -> "ScoringBatch":
        return replace(self, frames=self.frames.pin_memory())


def frame_labels(timeline: Timeline, windows: int, *, alike: bool = False) -> np.ndarray:
    """`target`, `weight`, `lead_s` and `share` of one among that many windows. `alike` gives all frames one label."""
    target = np.full_like(timeline.normal, not timeline.normal.all()) if alike else ~timeline.normal
    share = np.full(len(target), 1 / len(target) / windows)
    return np.array([target, timeline.weights(target), timeline.lead_s, share], np.float32)


class TrainingSet(Dataset[TrainingBatch]):
    """Indexed by a batch's windows, each with the seed of its augmentation."""

    def __init__(self, videos: Sequence[Video], source: VideoSource, features: FeatureCache | None = None) -> None:
        self.videos, self.source = videos, source
        self.has_gaze = any("gaze" in video.entries for video in videos)
        self.augment = augmentation.Augmentation(source.size, source.augmentations) if source.augments_frames else None
        self.read = Video.pictures if self.augment else features.read if features else Video.frames

    def __getitem__(self, windows: list[tuple[Span, int]]) -> TrainingBatch:
        arrays, sentences = [], []
        for number, (span, seed) in enumerate(windows):
            video, timeline = self.videos[span.video], span.timeline(self.videos)
            frames, gaze = self.read(video, span.start, span.stop), video.gaze(span.start, span.stop)
            text_luck, gaze_luck = np.random.default_rng([seed, 1]).random(2)
            text = "" if text_luck < self.source.text_dropout else span.text
            if self.augment:
                frames, gaze, text = self.augment(frames, gaze, text, seed)
                frames = with_motion(frames) if self.source.motion else frames
            given = augmentation.blur_gaze(gaze, seed) if "blur_gaze" in self.source.augmentations else gaze
            given = given * np.uint8(gaze_luck >= self.source.gaze_dropout)
            labels = frame_labels(timeline, len(windows), alike=self.source.labels == "window")
            arrays.append((frames, gaze, *labels, np.full(len(frames), number), given))
            sentences.append(text)
        packed: Any = [torch.from_numpy(np.concatenate(parts)) for parts in zip(*arrays, strict=True)]
        lengths = [span.stop - span.start for span, _ in windows]
        return TrainingBatch(*packed[:-1], lengths, sentences, packed[-1] if self.has_gaze else None)  # type: ignore[call-arg]


class ScoringSet(Dataset[ScoringBatch]):
    """The segments of one split. `drop` is the share of frames that are lost, and `seed` says which."""

    def __init__(
        self,
        videos: Sequence[Video],
        source: VideoSource,
        features: FeatureCache | None = None,
        drop: float = 0.0,
        seed: int = 0,
        split: str = "test",
    ) -> None:
        self.videos, self.gives_gaze, self.drop, self.seed, self.split = videos, source.gaze, drop, seed, split
        # The cached motion was found with the frames that are lost.
        self.redoes_motion = bool(drop and source.motion)
        self.read = features.read if features and not self.redoes_motion else Video.frames
        self.segments: list[Segment] = segments(videos, source.frames, text=source.text)

    def __len__(self) -> int:
        return len(self.segments)

    def video_of(self, index: int) -> Video:
        return self.videos[self.segments[index].spans[0].video]

    def __getitem__(self, index: int) -> ScoringBatch:
        segment, video = self.segments[index], self.video_of(index)
        before = int(self.redoes_motion and segment.start > 0)  # The first frame's motion needs the one before.
        shown = self._shown(video, segment.stop)[segment.start - before :]
        first, has_gaze = int(shown[0]), "gaze" in video.entries

        def pick(arrived: np.ndarray) -> Tensor:
            return torch.from_numpy(arrived[shown - first] if self.drop else arrived)

        frames = pick(self.read(video, first, segment.stop))
        frames = torch.from_numpy(with_motion(frames.numpy())[before:]) if self.redoes_motion else frames
        gaze = pick(video.gaze(first, segment.stop))[before:] if has_gaze and self.gives_gaze else None
        spans = [(span.start - segment.start, span.stop - segment.start) for span in segment.spans]
        names = {"video": video.record.name, "group": video.record.source_video or video.record.group}
        rows = [
            {"split": self.split, "sample": span.sample}
            | names
            | vars(replace(span, start=span.first_scored).timeline(self.videos))
            for span in segment.spans
        ]
        return ScoringBatch(frames, segment.spans[0].text, has_gaze, index, spans, rows, gaze)

    def _shown(self, video: Video, count: int) -> np.ndarray:
        """For each of the first frames, the last one that was not lost. A higher rate loses the same and more."""
        luck = np.random.default_rng([self.seed, int(video.digest, 16)]).random(count)
        return np.maximum.accumulate(np.arange(count) * (luck >= self.drop))

    def fixations_elsewhere(self, video: Video) -> np.ndarray:
        """How often each pixel is fixated in this split's other videos: the negatives of s-AUC."""
        return self._all_fixations - _count_fixations(video)

    @cached_property
    def _all_fixations(self) -> np.ndarray:
        return np.asarray(sum(_count_fixations(video) for video in self.videos))


def _count_fixations(video: Video) -> np.ndarray:
    starts = range(0, video.count, SEGMENT_FRAMES)
    return np.asarray(sum(video.fixations(s, min(s + SEGMENT_FRAMES, video.count)).sum(axis=0) for s in starts))
