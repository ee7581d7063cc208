"""The frame cache: each video decoded, resized and filtered once, into a flat uint8 file."""

import hashlib
import json
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import groupby, takewhile
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from filelock import FileLock

from roadrisk.core.files import atomic
from roadrisk.datamodules.video.clock import CLOCK_SLACK_S
from roadrisk.datamodules.video.decoding import BadVideo, Decoder, Image, frame_files
from roadrisk.datamodules.video.motion import Motion
from roadrisk.datamodules.video.records import GAZE_SIZE, Part
from roadrisk.datamodules.video.source import FrameSpec

VERSION = 3
BILATERAL = 5, 50, 50  # The diameter, and the deviations in colour and space. The paper gives none.

Kind = Literal["frames", "gaze", "fixations"]


@dataclass(frozen=True)
class Stored:
    """What the cache knows about a finished entry."""

    count: int
    source_frames: int
    seconds: float
    digest: str
    stamp: str
    remarks: list[str]
    # At each frame that follows a gap or begins a part: its index, and the ticks that were passed over before it.
    jumps: list[tuple[int, int]]


def source_files(source: Path) -> list[str]:
    """As strings: a dataset has millions of them, and Path objects would double the start-up."""
    text = str(source)
    return [f"{text}/{name}" for name in frame_files(source)] if source.is_dir() else [text]


def digest_of(source: Path) -> str:
    """Of the source's bytes, so the same footage is known under any name and on any machine."""
    digest = hashlib.sha256()
    for file in source_files(source):
        with Path(file).open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()[:32]


def _hashed(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


def stamps_of(source: Path) -> tuple[str, str]:
    """Of the files' sizes and dates, and of what changes even if those are kept.

    That is the time of the last change, and the first bytes for a memory card, which has no such time.
    """
    stats = list(map(os.stat, files := source_files(source)))
    with Path(files[0]).open("rb") as stream:
        changed = _hashed([stat.st_ctime_ns for stat in stats], hashlib.sha256(stream.read(16_384)).digest())
    return _hashed([(stat.st_size, stat.st_mtime_ns) for stat in stats]), changed


def within(parts: Sequence[Part], time_s: float) -> bool:
    return not parts or any(part.start_s <= time_s + CLOCK_SLACK_S < part.end_s for part in parts)


class Preparation:
    """The last steps from one video's resized frames, in order, to a model's input."""

    def __init__(self, spec: FrameSpec) -> None:
        self.bilateral, self.motion = spec.bilateral, Motion() if spec.motion else None

    def __call__(self, image: Image) -> Image:
        image = np.asarray(cv2.bilateralFilter(image, *BILATERAL)) if self.bilateral else image
        return self.motion(image) if self.motion else image


def _gaze(image: Image) -> Image:
    return np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))


def _fixations(image: Image) -> Image:
    """Single pixels, which resizing would average away."""
    grey = image[..., 0]
    rows, columns = np.nonzero(grey > grey.max() // 2)
    points = np.zeros((GAZE_SIZE, GAZE_SIZE), np.uint8)
    points[rows * GAZE_SIZE // grey.shape[0], columns * GAZE_SIZE // grey.shape[1]] = 1
    return points


def preprocess(
    decoder: Decoder, kind: Kind, spec: FrameSpec, parts: Sequence[Part] = ()
) -> Iterator[tuple[float, Image]]:
    """A video's frames as a model gets them, or its gaze or fixation maps, each with its time."""
    size = {"frames": spec.size, "gaze": GAZE_SIZE, "fixations": None}[kind]
    end_s = max((part.end_s for part in parts), default=math.inf)
    ticks = takewhile(lambda tick: tick[0] < end_s, decoder.ticks(spec.rate))
    for wanted, run in groupby(ticks, lambda tick: within(parts, tick[0])):
        finish = Preparation(spec) if kind == "frames" else _gaze if kind == "gaze" else _fixations
        yield from ((time_s, finish(picture(size))) for time_s, picture in run if wanted)


class Entry:
    """One source under one set of settings. Its JSON file is written last, and marks it as whole."""

    def __init__(
        self, cache: Path, source: Path, fps: float | None, kind: Kind, spec: FrameSpec, parts: Sequence[Part] = ()
    ) -> None:
        if not source.exists():
            raise BadVideo("absent")
        self.source, self.fps, self.kind, self.spec, self.parts = source, fps, kind, spec, parts
        self.shape = spec.shape if kind == "frames" else (GAZE_SIZE, GAZE_SIZE)
        self.frame_bytes = math.prod(self.shape)
        dated, self.stamp = stamps_of(source)
        settings = (VERSION, kind, self.shape, float(spec.rate), fps, kind == "frames" and spec.bilateral)
        self._find(cache, str(source.resolve()), dated, settings, [(part.start_s, part.end_s) for part in parts])
        if self.stored and self.stored.stamp != self.stamp:  # The bytes tell a new file from a new owner.
            if (digest := digest_of(source)) != self.stored.digest:
                self._find(cache, self.path.name, digest)
            else:
                with suppress(OSError):  # A cache that is complete may be read-only.
                    self._mark(replace(self.stored, stamp=self.stamp))

    def _find(self, cache: Path, *identity: object) -> None:
        key = _hashed(*identity)
        self.path = cache / "frames" / key[:2] / f"{key}.u8"
        self.stored: Stored | None = self._look()

    def _look(self) -> Stored | None:
        try:
            stored = Stored(**json.loads(self.path.with_suffix(".json").read_bytes()))
            return stored if self.path.stat().st_size == stored.count * self.frame_bytes else None
        except (FileNotFoundError, ValueError):
            return None

    def build(self) -> Stored:
        """Decode the source, unless that was done before or another process has just done it."""
        if self.stored is None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path.with_suffix(".lock")):
                self.stored = self._look() or self._write()
        return self.stored

    def _write(self) -> Stored:
        decoder, count, jumps = Decoder(self.source, self.fps), 0, [(0, 0)]
        with atomic(self.path) as partial, partial.open("wb") as out:
            for time_s, image in preprocess(decoder, self.kind, self.spec, self.parts):
                if (passed := round(time_s * self.spec.rate) - count) != jumps[-1][1]:
                    jumps.append((count, passed))
                out.write(image.data)
                count += 1
        length, remarks, digest = decoder.length, list(decoder.remarks.values()), digest_of(self.source)
        return self._mark(Stored(count, length.frames, length.seconds, digest, self.stamp, remarks, jumps[1:]))

    def _mark(self, stored: Stored) -> Stored:
        with atomic(self.path.with_suffix(".json")) as partial:
            partial.write_text(json.dumps(asdict(stored)))
        return stored

    def read(self, start: int, stop: int) -> Image:
        """Those frames, read and not mapped, so that memory does not grow with the videos visited."""
        flat = np.fromfile(self.path, np.uint8, (stop - start) * self.frame_bytes, offset=start * self.frame_bytes)
        return flat.reshape(stop - start, *self.shape)
