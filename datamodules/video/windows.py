"""Which frames make a training window, and which make a segment to score. Spans are cache indices."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.decoding import ticks_before
from roadrisk.datamodules.video.labels import Timeline
from roadrisk.datamodules.video.records import Event, ListedWindow
from roadrisk.datamodules.video.source import FrameSpec

SEGMENT_FRAMES = 600


@dataclass
class Span:
    """Consecutive frames of one video, with what the dataset says about them."""

    video: int
    start: int
    stop: int
    events: tuple[Event, ...]
    text: str
    # For scoring: the sample's name, and its first frame that is more than context for later ones.
    sample: str = ""
    first_scored: int = 0

    def timeline(self, videos: Sequence[Video]) -> Timeline:
        return videos[self.video].timeline(self.start, self.stop, self.events)


@dataclass
class Segment:
    """Frames that are encoded together, and the samples that are scored from them."""

    start: int
    stop: int
    spans: list[Span] = field(default_factory=list)


def _listed_span(index: int, video: Video, window: ListedWindow, rate: float) -> Span:
    start, stop = ticks_before(window.start_s, rate), min(ticks_before(window.end_s, rate), video.count)
    return Span(index, start, stop, (window.event,) if window.event else (), window.text)


def samples(videos: Sequence[Video], rate: float) -> Iterator[Span]:
    """Each listed window, and the whole of each video that has none."""
    for index, video in enumerate(videos):
        record, repeats = video.record, Counter[str]()
        if not record.windows:
            yield Span(index, 0, video.count, record.events, record.text, record.name)
        for window in record.windows:
            span = _listed_span(index, video, window, rate)
            name = f"{record.name}@{window.start_s:.3f}"
            repeats[name] += 1
            span.sample = name if repeats[name] == 1 else f"{name}#{repeats[name]}"
            span.first_scored = span.start
            yield span


def segments(videos: Sequence[Video], spec: FrameSpec, *, text: bool) -> list[Segment]:
    """Overlapping samples share a segment, and a long one is cut up with a window of context."""
    by_input = defaultdict(list)
    for span in samples(videos, spec.rate):
        for first in range(span.start, span.stop, SEGMENT_FRAMES):
            start, stop = max(span.start, first - spec.window + 1), min(span.stop, first + SEGMENT_FRAMES)
            piece = Span(span.video, start, stop, span.events, span.text if text else "", span.sample, first)
            by_input[piece.video, piece.text].append(piece)
    result: list[Segment] = []
    for pieces in by_input.values():
        current = None
        for piece in sorted(pieces, key=lambda piece: piece.start):
            if current is None or piece.start >= current.stop or piece.stop - current.start > SEGMENT_FRAMES:
                result.append(current := Segment(piece.start, piece.stop))
            current.stop = max(current.stop, piece.stop)
            current.spans.append(piece)
    return result


def _runs(mask: np.ndarray) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


class WindowDraw:
    """An epoch's windows: one per accident, and as many again of normal driving.

    A window is placed around a chosen frame at a random offset, so its position says nothing about the
    accident. It is cut short at the ends of the video, and one second after the accident.
    """

    def __init__(self, videos: Sequence[Video], spec: FrameSpec) -> None:
        self.videos, self.window = videos, spec.window
        self.accidents: list[tuple[int, int, int, int]] = []  # video, the frame before, the run around it
        self.normal: list[tuple[int, int, int]] = []  # video, a run of normal frames
        for index, video in enumerate(videos):
            listed = [_listed_span(index, video, window, spec.rate).stop for window in video.record.windows]
            timeline = video.timeline(0, max(listed, default=video.count))
            self.normal += [(index, *run) for run in _runs(timeline.normal)]
            for start, stop in _runs(timeline.trainable):
                lasts = (ticks_before(event.accident_s, spec.rate) - 1 for event in video.record.events)
                self.accidents += [(index, last, start, stop) for last in lasts if start <= last < stop]

    def __len__(self) -> int:
        return len(self.accidents) * (2 if self.normal else 1)

    def draw(self, rng: np.random.Generator) -> list[Span]:
        anchors = list(self.accidents)
        if self.normal:
            lengths = np.array([stop - start for _, start, stop in self.normal])
            for run in rng.choice(len(lengths), len(self.accidents), p=lengths / lengths.sum()):
                index, start, stop = self.normal[run]
                anchors.append((index, int(rng.integers(start, stop)), start, stop))
        spans = []
        for index, anchor, low, high in anchors:
            start, record = anchor - int(rng.integers(self.window)), self.videos[index].record
            spans.append(Span(index, max(low, start), min(high, start + self.window), record.events, record.text))
        return spans
