"""Which frames make a training window, and which make a segment to score. Spans are cache indices."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.labels import Timeline
from roadrisk.datamodules.video.records import Event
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


def _spans(index: int, video: Video) -> Iterator[Span]:
    record, repeats = video.record, Counter[str]()
    for part in record.samples:
        start, stop = video.frames_before(part.start_s), video.frames_before(part.end_s)
        name = f"{record.name}@{part.start_s:.3f}" if record.windows or record.parts else record.name
        repeats[name] += 1
        sample = name if repeats[name] == 1 else f"{name}#{repeats[name]}"
        yield Span(index, start, stop, part.events, part.text, sample, start)


def samples(videos: Sequence[Video]) -> Iterator[Span]:
    """Each listed window or part, and the whole of each video that has none."""
    for index, video in enumerate(videos):
        yield from _spans(index, video)


def segments(videos: Sequence[Video], spec: FrameSpec, *, text: bool) -> list[Segment]:
    """Overlapping samples share a segment, and a long one is cut up with a window of context."""
    by_input = defaultdict(list)
    for span in samples(videos):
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


def _runs(span: Span, mask: np.ndarray) -> list[Span]:
    edges = (span.start + np.flatnonzero(np.diff(mask, prepend=False, append=False))).tolist()
    return [replace(span, start=start, stop=stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


class WindowDraw:
    """An epoch's windows: one per accident, and as many again of normal driving.

    A window is placed around a chosen frame at a random offset, so its position says nothing about the
    accident. It is cut short at the ends of the video or its part, and one second after the accident.
    """

    def __init__(self, videos: Sequence[Video], spec: FrameSpec) -> None:
        self.window = spec.window
        self.accidents: list[tuple[int, Span]] = []  # The frame before each, and the run around it.
        self.normal: list[Span] = []
        for index, video in enumerate(videos):
            record, usable = video.record, list(_spans(index, video))
            if record.windows:
                usable = [Span(index, 0, max(span.stop for span in usable), record.events, record.text)]
            for span in usable:
                timeline = span.timeline(videos)
                self.normal += _runs(span, timeline.normal)
                lasts = [video.frames_before(event.accident_s) - 1 for event in span.events]
                for run in _runs(span, timeline.trainable):
                    self.accidents += [(last, run) for last in lasts if run.start <= last < run.stop]

    def __len__(self) -> int:
        return len(self.accidents) * (2 if self.normal else 1)

    def draw(self, rng: np.random.Generator) -> list[Span]:
        anchors = list(self.accidents)
        if self.normal:
            lengths = np.array([run.stop - run.start for run in self.normal])
            for index in rng.choice(len(lengths), len(self.accidents), p=lengths / lengths.sum()):
                run = self.normal[index]
                anchors.append((int(rng.integers(run.start, run.stop)), run))
        spans = []
        for anchor, run in anchors:
            start = anchor - int(rng.integers(self.window))
            spans.append(replace(run, start=max(run.start, start), stop=min(run.stop, start + self.window)))
        return spans
