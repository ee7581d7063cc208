"""Reading a video file or a folder of frames, and picking frames by their time."""

import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
MAX_HOURS = 12
CLOCK_SLACK_S = 1e-3  # Some containers round timestamps to milliseconds.
CUT_OFF_SLACK_S = 0.5

Image = NDArray[np.uint8]
# Makes the RGB picture at a square size, or at its own for None. Frames that are not picked never pay for it.
Picture = Callable[[int | None], Image]


class BadVideo(Exception):
    """Why one video cannot be used, in a few words that follow its name."""


@dataclass(frozen=True)
class Length:
    frames: int
    seconds: float


def frame_files(folder: Path) -> list[str]:
    """The names of a folder's images, in the order of their numbers."""
    names = [
        e.name for e in os.scandir(folder) if e.name.lower().endswith(IMAGE_SUFFIXES) and e.name[0] != "."
    ]
    if not names:
        raise BadVideo("a folder without images")
    numbered = sorted(([int(n) for n in re.findall(r"\d+", name)], name) for name in names)
    # A lost frame would move every later one, and the accident with them. Uneven steps with
    # no run of consecutive numbers are timestamps, and pass.
    steps = [
        (b[-1] - a[-1], name) for (a, name), (b, _) in pairwise(numbered) if a and b and a[:-1] == b[:-1]
    ]
    if any(step <= 1 for step, _ in steps):
        for step, name in steps:
            if step != 1:
                raise BadVideo(f"frames are {'missing' if step else 'doubled'} after {name}")
    return [name for _, name in numbered]


@contextmanager
def _video_stream(path: Path) -> Iterator[tuple["av.container.InputContainer", av.VideoStream]]:
    try:
        # The whitelist keeps a playlist that poses as a video off the network.
        with av.open(
            f"file:{path}", options={"protocol_whitelist": "file"}, metadata_errors="ignore"
        ) as container:
            if not container.streams.video:
                raise BadVideo("no video stream")
            yield container, container.streams.video[0]
    except av.FFmpegError as error:
        raise BadVideo(f"corrupt or not a video ({error.strerror})") from error


def _period(stream: av.VideoStream, fps: float | None) -> float:
    return 1 / float(fps or stream.average_rate or stream.guessed_rate or 30)


def measure(path: Path, fps: float | None) -> Length:
    """A video's length as its header or its folder gives it, without decoding."""
    if not path.exists():
        raise BadVideo("absent")
    if path.is_dir():
        if fps is None:
            raise BadVideo("a folder of frames, which needs an fps column or --data.fps")
        frames = len(frame_files(path))
        return Length(frames, frames / fps)
    with _video_stream(path) as (container, stream):
        frames = stream.frames or sum(packet.size > 0 for packet in container.demux(stream))
        return Length(frames, frames * _period(stream, fps))


def _read_image(path: Path, size: int | None) -> Image:
    data = np.fromfile(path, np.uint8)
    image = cv2.imdecode(data, cv2.IMREAD_COLOR_RGB) if data.size else None
    if image is None:
        raise BadVideo(f"{path.name} is corrupt")
    return np.asarray(
        image if size is None else cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
    )


def _convert(scaler: VideoReformatter, frame: av.VideoFrame, size: int | None) -> Image:
    image = scaler.reformat(frame, size, size, "rgb24", interpolation="AREA").to_ndarray()
    return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)), np.uint8)


class Decoder:
    """One pass over a video. `length` is what was really decoded, once the pass has ended."""

    def __init__(self, path: Path, fps: float | None) -> None:
        self.path, self.fps = path, fps
        self.length = Length(0, 0.0)

    def at_rate(self, rate: float, size: int | None) -> Iterator[Image]:
        """The frame that is on screen at 0, 1 / rate, 2 / rate ... seconds. Never a later one."""
        ticks = 0
        for count, (until_s, picture) in enumerate(self._folder() if self.path.is_dir() else self._file(), 1):
            if until_s > MAX_HOURS * 3600:
                raise BadVideo(f"longer than the limit of {MAX_HOURS} hours")
            self.length = Length(count, until_s)
            if (due := ticks_before(until_s, rate)) > ticks:
                yield from [picture(size)] * (due - ticks)
                ticks = due
        if not ticks:
            raise BadVideo("no frames")

    def _folder(self) -> Iterator[tuple[float, Picture]]:
        assert self.fps is not None
        for count, name in enumerate(frame_files(self.path), 1):
            yield count / self.fps, partial(_read_image, self.path / name)

    def _file(self) -> Iterator[tuple[float, Picture]]:
        """Each frame with the time at which the next replaces it."""
        with _video_stream(self.path) as (container, stream):
            period, scaler = _period(stream, self.fps), VideoReformatter()
            shown: Picture | None = None
            time_s, origin = -period, None
            for frame in container.decode(stream):
                if frame.is_corrupt:
                    raise BadVideo(f"corrupt near {max(time_s, 0):.1f} s")
                if self.fps is None and frame.pts is not None:
                    origin = frame.time if origin is None else origin
                    time_s = max(frame.time - origin, time_s)
                else:
                    time_s += period
                if shown is not None:
                    yield time_s, shown
                shown = partial(_convert, scaler, frame)
            if shown is not None:
                yield time_s + period, shown
            if stream.duration and stream.time_base and self.length.frames < stream.frames:
                promised = stream.frames * period if self.fps else float(stream.duration * stream.time_base)
                if self.length.seconds < promised - CUT_OFF_SLACK_S:
                    raise BadVideo(f"cut off after {self.length.seconds:.1f} of {promised:.1f} s")


def ticks_before(time_s: float, rate: float) -> int:
    """How many of the times 0, 1 / rate, 2 / rate ... lie before `time_s`."""
    return max(0, math.ceil((time_s - CLOCK_SLACK_S) * rate))
