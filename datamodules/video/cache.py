"""The frame cache: each video decoded, resized and filtered once, into a flat uint8 file."""

import hashlib
import json
import math
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from filelock import FileLock

from roadrisk.core.files import atomic
from roadrisk.datamodules.video.decoding import BadVideo, Decoder, Image, frame_files
from roadrisk.datamodules.video.motion import Motion
from roadrisk.datamodules.video.records import GAZE_SIZE
from roadrisk.datamodules.video.source import FrameSpec

VERSION = 2
BILATERAL = 5, 50, 50  # The diameter, and the deviations in colour and space. The paper gives none.

Kind = Literal["frames", "gaze", "fixations"]


@dataclass(frozen=True)
class Stored:
    """What the cache knows about a finished entry."""

    count: int
    source_frames: int
    seconds: float
    digest: str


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


class Preparation:
    """The last steps from one video's resized frames, in order, to a model's input."""

    def __init__(self, spec: FrameSpec) -> None:
        self.bilateral, self.motion = spec.bilateral, Motion() if spec.motion else None

    def __call__(self, image: Image) -> Image:
        image = np.asarray(cv2.bilateralFilter(image, *BILATERAL)) if self.bilateral else image
        return self.motion(image) if self.motion else image


def preprocess(decoder: Decoder, kind: Kind, spec: FrameSpec) -> Iterator[Image]:
    """A video's frames as a model gets them, or its gaze or fixation maps."""
    if kind == "frames":
        yield from map(Preparation(spec), decoder.at_rate(spec.rate, spec.size))
    elif kind == "gaze":
        for image in decoder.at_rate(spec.rate, GAZE_SIZE):
            yield np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
    else:  # Single pixels, which resizing would average away.
        for image in decoder.at_rate(spec.rate, None):
            grey = image[..., 0]
            rows, columns = np.nonzero(grey > grey.max() // 2)
            points = np.zeros((GAZE_SIZE, GAZE_SIZE), np.uint8)
            points[rows * GAZE_SIZE // grey.shape[0], columns * GAZE_SIZE // grey.shape[1]] = 1
            yield points


class Entry:
    """One source under one set of settings. Its JSON file is written last, and marks it as whole."""

    def __init__(self, cache: Path, source: Path, fps: float | None, kind: Kind, spec: FrameSpec) -> None:
        if not source.exists():
            raise BadVideo("absent")
        self.source, self.fps, self.kind, self.spec = source, fps, kind, spec
        self.shape = spec.shape if kind == "frames" else (GAZE_SIZE, GAZE_SIZE)
        self.frame_bytes = math.prod(self.shape)
        stamps = [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, source_files(source))]
        settings = (VERSION, kind, self.shape, float(spec.rate), fps, kind == "frames" and spec.bilateral)
        key = hashlib.sha256(repr((str(source.resolve()), stamps, settings)).encode()).hexdigest()[:32]
        self.path = cache / "frames" / key[:2] / f"{key}.u8"
        self.stored = self._look()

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
        decoder = Decoder(self.source, self.fps)
        with atomic(self.path) as partial, partial.open("wb") as out:
            size = sum(out.write(image.data) for image in preprocess(decoder, self.kind, self.spec))
        length, digest = decoder.length, digest_of(self.source) if self.kind == "frames" else ""
        stored = Stored(size // self.frame_bytes, length.frames, length.seconds, digest)
        with atomic(self.path.with_suffix(".json")) as partial:
            partial.write_text(json.dumps(asdict(stored)))
        return stored

    def read(self, start: int, stop: int) -> Image:
        """Those frames, read and not mapped, so that memory does not grow with the videos visited."""
        flat = np.fromfile(self.path, np.uint8, (stop - start) * self.frame_bytes, offset=start * self.frame_bytes)
        return flat.reshape(stop - start, *self.shape)
