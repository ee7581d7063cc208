"""What a reader says about a dataset, before any video is decoded. Times are seconds from a video's start."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Split = Literal["train", "val", "test"]
SPLITS: dict[str, Split] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
GAZE_SIZE = 64


@dataclass(frozen=True, order=True)
class Event:
    """A crash or near miss, and the time from which it can be seen coming."""

    accident_s: float
    onset_s: float | None = field(default=None, compare=False)


@dataclass(frozen=True)
class ListedWindow:
    """A sample that the dataset lists, from `start_s` up to but without `end_s`."""

    start_s: float
    end_s: float
    event: Event | None
    text: str = ""


@dataclass(frozen=True)
class Part:
    """A stretch of a video that is a sample, from `start_s` up to but without `end_s`."""

    start_s: float = 0.0
    end_s: float = math.inf
    events: tuple[Event, ...] = ()
    text: str = ""


@dataclass(frozen=True)
class VideoRecord:
    """One video: a file, or a folder of frames."""

    name: str
    path: Path
    group: str
    events: tuple[Event, ...] = ()
    text: str = ""
    split: Split | None = None
    # With a rate, frame i is shown at i / fps. Without, the file's own timestamps count.
    fps: float | None = None
    gaze: Path | None = None
    fixations: Path | None = None
    # Where there are listed windows they are the samples, and nothing after the last one is labelled.
    windows: tuple[ListedWindow, ...] = ()
    # Why the annotation cannot be trusted. Such a video is never used.
    problem: str | None = None
    # The length that the annotation's frame numbers refer to. A copy of another length is not used.
    frames: int | None = None
    # Where an official split divides a source video, each part is a group, and this names the whole.
    source_video: str = ""
    # What else is known of it, such as its weather. An audit gives results by each, and no model sees them.
    tags: Mapping[str, str] = field(default_factory=dict, compare=False)
    # Where there are parts they are the samples, and nothing outside them is cached or used.
    parts: tuple[Part, ...] = ()

    @property
    def samples(self) -> tuple[Part, ...]:
        """Its listed windows, its parts, or the whole of it."""
        listed = tuple(Part(w.start_s, w.end_s, (w.event,) if w.event else (), w.text) for w in self.windows)
        return listed or self.parts or (Part(events=self.events, text=self.text),)


@dataclass
class Catalog:
    """A whole dataset."""

    records: list[VideoRecord]
    # Two catalogs in one namespace mean the same footage by the same group name.
    namespace: str
    # Public collections that the footage comes from, or may come from.
    origins: frozenset[str] = frozenset()
    # What a reader of the results should know.
    notes: list[str] = field(default_factory=list)
    simulated: bool = False
    # The first of the notes, which says nothing about a model that was trained on other data.
    split_note: str = ""

    def __post_init__(self) -> None:
        if self.split_note and self.split_note not in self.notes:
            self.notes = [self.split_note, *self.notes]
