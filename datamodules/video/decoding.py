"""Reading a video file or a folder of frames, and picking frames by their time."""

import io
import math
import os
import re
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise, repeat
from pathlib import Path

import av
import cv2
import numpy as np
import PIL.Image
from av.stream import Disposition
from numpy.typing import NDArray
from scipy.io import loadmat, whosmat

from roadrisk.core.arrays import Floats
from roadrisk.datamodules.video.clock import CLOCK_SLACK_S, GAP_S, Clock, Recording

PICTURE_CODECS = ("png", "mjpeg", "bmp", "gif", "webp")

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".mat")
RAW_SUFFIXES = (".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg")  # Streams without timestamps.
MAX_HOURS, MAX_PIXELS = 12, 80_000_000
CUT_OFF_SLACK_S = 0.5
RAGGED_S = 1.0  # Damage this near the start or end of a recording is where it was cut.
RESTART_S = 1.0  # A timestamp this far back starts a new recording, as where files were joined.
POINTS_SHAPE = (330, 792, 3)  # The picture that DRIVE's coordinate files refer to.

Image = NDArray[np.uint8]
# Makes the RGB picture at a square size, or at its own for None. Frames that are not picked never pay for it.
Picture = Callable[[int | None], Image]


def _rank(stream: av.VideoStream) -> tuple[int, ...]:
    name, codec = " ".join(stream.metadata.values()).lower(), stream.codec_context
    return (
        stream.frames != 1 and codec is not None,
        bool(re.search("front|forward", name)) - bool(re.search("rear|back|cabin|interior", name)),
        codec is not None and codec.name not in PICTURE_CODECS,  # A cover or thumbnails, unless there is nothing else.
        bool(stream.disposition & Disposition.default),
        codec.width * codec.height if codec else 0,
    )


def front_streams(container: "av.container.InputContainer") -> list[av.VideoStream]:
    """The streams with the best claim, by their name, the default flag and their size. Mostly there is one."""
    ranks = {s: _rank(s) for s in container.streams.video if not s.disposition & Disposition.attached_pic}
    return [stream for stream, rank in ranks.items() if rank == max(ranks.values())]


def packets(container: "av.container.InputContainer", stream: av.VideoStream) -> Iterator[av.Packet]:
    """In padding, FFmpeg stops looking for the next packet every 64 kB, and asks to be called again."""
    for _ in range(max(container.size or 0, 0) // 4096 + 1):
        with suppress(av.error.BlockingIOError):
            yield from container.demux(stream)
            return


class BadVideo(Exception):
    """Why one video cannot be used, in a few words that follow its name."""


@dataclass(frozen=True)
class Length:
    frames: int
    seconds: float


def frame_files(folder: Path) -> list[str]:
    """The names of a folder's images, in the order of their numbers."""
    names = [e.name for e in os.scandir(folder) if e.name.lower().endswith(IMAGE_SUFFIXES) and e.name[0] != "."]
    if not names:
        raise BadVideo("a folder without images")
    numbered = sorted(([int(n) for n in re.findall(r"\d+", name)], name) for name in names)
    if len(names) > 1 and not numbered[0][0]:
        raise BadVideo(f"{numbered[0][1]} has no frame number")
    # A lost frame would move every later one, and the accident with them. Timestamps may step a little unevenly.
    steps = [(b[-1] - a[-1], name) for (a, name), (b, _) in pairwise(numbered) if a[:-1] == b[:-1]]
    usual = statistics.median_low(step for step, _ in steps) if steps else 1
    for step, name in steps:
        if not 0 < step <= 1.5 * usual:
            raise BadVideo(f"frames are {'missing' if step else 'doubled'} after {name}")
    return [name for _, name in numbered]


def _check_size(*shape: int) -> None:
    """A few kilobytes can hold a picture of gigabytes."""
    if math.prod(shape) > MAX_PIXELS:
        raise BadVideo(f"its frames are larger than the limit of {MAX_PIXELS / 1e6:g} megapixels")


@contextmanager
def _video_stream(path: Path) -> Iterator[tuple["av.container.InputContainer", av.VideoStream]]:
    try:
        # The whitelist keeps a playlist that poses as a video off the network.
        with av.open(f"file:{path}", options={"protocol_whitelist": "file"}, metadata_errors="ignore") as container:
            if not (streams := front_streams(container)):
                raise BadVideo("no video stream")
            if codec := streams[0].codec_context:
                _check_size(codec.width, codec.height)
                codec.options = {"max_pixels": str(MAX_PIXELS)}  # A later frame may have another size.
            yield container, streams[0]
    except av.FFmpegError as error:
        raise BadVideo(f"corrupt or not a video ({error.strerror})") from error


def _period(stream: av.VideoStream, fps: float | None) -> float:
    """Not by the average rate first, which a gap lowers."""
    return 1 / float(fps or stream.guessed_rate or stream.average_rate or 30)


def _read_points(path: Path) -> list[tuple[int, int]]:
    """One `x,y` per frame. Zeros mean no fixation."""
    pairs = (line.split(b",") for line in path.read_bytes().splitlines() if line.strip())
    try:
        return [(int(x), int(y)) for x, y in pairs]
    except ValueError as error:
        raise BadVideo("not one x,y per line") from error


def _draw_point(x: int, y: int, size: int | None) -> Image:
    image = np.zeros(POINTS_SHAPE, np.uint8)
    if x > 0 and y > 0:
        image[min(y, len(image) - 1), min(x, image.shape[1] - 1)] = 255
    return image


def _pictures(path: Path) -> list[Picture] | None:
    """The frames of a source without timestamps, and None for a video file."""
    if path.is_dir():
        return [partial(_read_image, path, name) for name in frame_files(path)]
    return [partial(_draw_point, *point) for point in _read_points(path)] if path.suffix == ".txt" else None


def needs_rate(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in (*RAW_SUFFIXES, ".txt")


def frame_times(path: Path, fps: float | None) -> Floats:
    """When each frame is first shown, and when the last one ends, without decoding."""
    if not path.exists():
        raise BadVideo("absent")
    if fps is None and needs_rate(path):
        raise BadVideo("frames without timestamps, which need an fps column or --data.fps")
    if fps and (pictures := _pictures(path)) is not None:
        return np.arange(len(pictures) + 1) / fps
    with _video_stream(path) as (container, stream):
        period, stamps = _period(stream, fps), list[tuple[int | None, int | None]]()
        even = "mp4" in container.format.name and stream.average_rate == stream.guessed_rate
        if 0 < stream.frames < (container.size or 0) and (fps or even):
            return np.arange(stream.frames + 1, dtype=float) * period
        with suppress(av.FFmpegError):  # Decoding says what is wrong.
            stamps.extend((p.pts, p.dts) for p in packets(container, stream) if p.size and not p.is_discard)
        shown, decoded = np.array(stamps, float).reshape(-1, 2).T * float(stream.time_base or math.nan)
    if fps or not stamps or np.isnan(shown).any():
        return np.arange(len(stamps) + 1, dtype=float) * period
    restarts = np.cumsum(np.diff(decoded, prepend=-math.inf) < -RESTART_S)
    steps = np.diff(shown[np.lexsort((shown, restarts))])
    return np.cumsum([0, *np.where(steps < 0, period, steps), period])


def recorded_s(times: Floats) -> float:
    """From the first of those times to the last, without the gaps."""
    usual = np.median(steps) if (steps := np.diff(times)).size else 0
    return float(np.where(steps > usual + GAP_S, usual, steps).sum())


def measure(path: Path, fps: float | None) -> Length:
    """A video's frames and its seconds without gaps, as its header, its packets or its folder give them."""
    times = frame_times(path, fps)
    return Length(len(times) - 1, recorded_s(times))


def _read_matlab(path: Path) -> Image:
    """Fixations as eye-tracking sets keep them: one array, which is not zero where someone looked."""
    try:
        _check_size(sum(math.prod(shape) for _, shape, _ in whosmat(path)))
        (points,) = (value for name, value in loadmat(path).items() if not name.startswith("__"))
        return np.asarray(cv2.cvtColor((points != 0).astype(np.uint8) * 255, cv2.COLOR_GRAY2RGB))
    except Exception as error:  # SciPy raises many kinds on a damaged file.
        raise BadVideo(f"{path.name} is not a MATLAB file with one map") from error


def _read_image(folder: Path, name: str, size: int | None) -> Image:
    path = folder / name
    data = np.fromfile(path, np.uint8)
    image: np.ndarray | None = None
    try:
        with suppress(OSError, ValueError), PIL.Image.open(io.BytesIO(data.data)) as header:  # OpenCV judges damage.
            _check_size(*header.size)
    except PIL.Image.DecompressionBombError:
        _check_size(MAX_PIXELS + 1)
    if data.size:
        image = _read_matlab(path) if path.suffix.lower() == ".mat" else cv2.imdecode(data, cv2.IMREAD_COLOR_RGB)
    if image is None:
        raise BadVideo(f"{path.name} is corrupt")
    return resized(image, size)


def resized(image: np.ndarray, size: int | None) -> Image:
    """Every frame is resized from its full RGB picture, so that a caller with that picture can do the same."""
    return np.asarray(image if size is None else cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA))


def _convert(frame: av.VideoFrame, size: int | None) -> Image:
    try:
        upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
    except av.FFmpegError as error:
        raise BadVideo(f"its colours cannot be converted to RGB ({error.strerror})") from error
    return resized(np.ascontiguousarray(upright), size)


class Decoder:
    """One pass over a video. `length` is what has been decoded so far, with the `lost_s` of its gaps.

    A file is read as far as it decodes, and `remarks` says what was wrong. Damage in the midst of a recording is
    an error, unless `salvage` is set. That also decodes on all cores.
    """

    def __init__(self, path: Path, fps: float | None, *, salvage: bool = False) -> None:
        self.path, self.fps, self.salvage = path, fps, salvage
        self.length, self.lost_s, self.pixel_aspect = Length(0, 0.0), 0.0, 1.0
        self.remarks: dict[str, str] = {}  # The first of each kind.
        self.resumed_s, self._corrupt_s = 0.0, math.inf  # The latest gap or join, and damage since.

    def at_rate(self, rate: float, size: int | None) -> Iterator[Image]:
        return (picture(size) for _, picture in self.ticks(rate))

    def ticks(self, rate: float) -> Iterator[tuple[float, Picture]]:
        """0, 1 / rate, 2 / rate ... seconds, but for gaps, each with the frame on screen then. Never a later one."""
        for due, picture in self.timed(rate):
            if due:
                yield from zip(due, repeat(cache(picture)))

    def timed(self, rate: float) -> Iterator[tuple[list[float], Picture]]:
        """Every frame, with the times at which it is picked."""
        clock = Clock(rate)
        if (pictures := _pictures(self.path)) is None:
            frames = self._file()
        else:
            assert self.fps is not None
            frames = ((i / self.fps, partial(self._last_whole, pictures, i - 1)) for i in range(1, len(pictures) + 1))
        for count, (until_s, picture) in enumerate(frames, 1):
            if until_s - self.lost_s > MAX_HOURS * 3600:
                self._damaged(f"longer than the limit of {MAX_HOURS} hours")
                break
            self.length = Length(count, until_s)
            yield [tick / rate for tick in clock.due(self.resumed_s, until_s)], picture
        if self.length.seconds <= CLOCK_SLACK_S:
            raise BadVideo("no frames")

    def _damaged(self, cause: str, *, harmless: bool = False) -> None:
        if not (self.salvage or harmless):
            raise BadVideo(cause)
        self.remarks.setdefault(cause.split()[0], f"{cause}; what could be decoded is used")

    def _last_whole(self, pictures: list[Picture], index: int, size: int | None) -> Image:
        """A folder's frame, or in place of a corrupt one the latest before it."""
        for earlier in range(index, 0, -1):
            try:
                return pictures[earlier](size)
            except BadVideo as error:
                self._damaged(f"frame {error}" if self.salvage else str(error))
        return pictures[0](size)

    def _corrupt(self) -> None:
        self._damaged(f"corrupt near {self.length.seconds:.1f} s", harmless=True)
        if self.length.seconds > self.resumed_s + RAGGED_S:
            self._corrupt_s = min(self._corrupt_s, self.length.seconds)

    def _decoded(self, container: "av.container.InputContainer", stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        stream.thread_type = "AUTO" if self.salvage else stream.thread_type
        try:
            for packet in packets(container, stream):
                try:
                    yield from packet.decode()
                except av.InvalidDataError:
                    self._corrupt()
        except av.FFmpegError:
            self._corrupt()
            with suppress(av.FFmpegError):
                yield from stream.decode()  # The frames that the decoder still holds.

    def _file(self) -> Iterator[tuple[float, Picture]]:
        with _video_stream(self.path) as (container, stream):
            recording, origin, first = Recording(_period(stream, self.fps)), None, 0.0
            shown: Picture | None = None
            self.pixel_aspect = float(stream.sample_aspect_ratio or 1)
            if len(front_streams(container)) > 1:
                self.remarks["streams"] = "has several video streams that are alike; the first is used"
            for frame in self._decoded(container, stream):
                time_s, anew = recording.end_s(), False
                if self.fps is None and frame.pts is not None:
                    if origin is None:
                        origin = first = frame.time
                    elif anew := frame.time - origin < recording.time_s - RESTART_S:
                        origin = frame.time - time_s
                        self.remarks.setdefault("clock", f"its clock goes back at {time_s:.1f} s; time runs on")
                    time_s = max(frame.time - origin, recording.time_s)
                if shown is not None:
                    yield (until_s := recording.end_s(time_s)), shown
                    recording.advance(time_s)
                    if until_s < time_s:
                        self.lost_s = recording.lost_s
                        self.remarks["gap"] = f"has no picture for {self.lost_s:.1f} s; that time is left out"
                    if anew or until_s < time_s:
                        self.resumed_s, self._corrupt_s = time_s, math.inf
                    elif time_s > self._corrupt_s + RAGGED_S:
                        self._damaged(f"corrupt near {self._corrupt_s:.1f} s")
                if frame.is_corrupt:
                    self._corrupt()
                shown = partial(_convert, frame)
            if shown is not None:
                yield recording.end_s(), shown
            promised = self._promised_s(stream, first)
            if self.length.seconds < promised - CUT_OFF_SLACK_S:
                self._damaged(f"cut off after {self.length.seconds:.1f} of {promised:.1f} s", harmless=True)

    def _promised_s(self, stream: av.VideoStream, origin: float) -> float:
        """The length that the header gives, unless all of its frames have come."""
        if self.length.frames < stream.frames:
            # A trimmed MP4 keeps frames that it does not show, and only its duration says so.
            if stream.duration and stream.time_base and "mp4" in stream.container.format.name and not self.fps:
                return float(stream.duration * stream.time_base)
            return stream.frames / float(self.fps or stream.average_rate or 30)
        # Matroska counts no frames, and has its end time in a tag.
        end = None if self.fps else re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))
        return int(end[1]) * 3600 + int(end[2]) * 60 + float(end[3]) - origin if end else 0
