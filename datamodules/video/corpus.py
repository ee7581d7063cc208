"""From a catalog to cached, checked videos. Every problem is found before any is reported."""

import math
import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from roadrisk.core.console import in_parallel, say
from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.cache import Entry, Kind, within
from roadrisk.datamodules.video.clock import CLOCK_SLACK_S, ticks_before
from roadrisk.datamodules.video.decoding import BadVideo, Image, frame_times, measure, recorded_s
from roadrisk.datamodules.video.labels import IMMINENT_S, Timeline
from roadrisk.datamodules.video.records import GAZE_SIZE, Catalog, Event, VideoRecord
from roadrisk.datamodules.video.source import VideoSource

T = TypeVar("T")
END_SLACK_S = 0.02
FIXATION_PEAK = 0.9
NAMES_SHOWN, CAUSES_SHOWN = 20, 40


@dataclass
class Video:
    """A record and its cache entries."""

    record: VideoRecord
    entries: dict[Kind, Entry] = field(default_factory=dict)
    missing_bytes: int = 0
    count: int = 0
    digest: str = ""
    # The name by which a run remembers the video's group.
    known_as: str = ""
    jumps: Sequence[tuple[int, int]] = ()

    @property
    def identities(self) -> set[str]:
        return {self.digest, self.known_as}

    @property
    def rate(self) -> float:
        return self.entries["frames"].spec.rate

    @cached_property
    def ticks(self) -> np.ndarray:
        """Each cached frame's time in the file, times the rate. Gaps, and what no part holds, are not cached."""
        passed = np.zeros(self.count)
        for index, ticks in self.jumps:
            passed[index:] = ticks
        return np.arange(self.count) + passed

    def frames_before(self, time_s: float) -> int:
        return int(self.ticks.searchsorted((time_s - CLOCK_SLACK_S) * self.rate))

    def timeline(self, start: int, stop: int, events: tuple[Event, ...] | None = None) -> Timeline:
        times = np.round(self.ticks[start:stop] / self.rate, 6)
        return Timeline.of(times, self.record.events if events is None else events)

    def frames(self, start: int, stop: int) -> Image:
        return self.entries["frames"].read(start, stop)

    def pictures(self, start: int, stop: int) -> Image:
        """The frames' colours, without their motion."""
        return np.ascontiguousarray(self.frames(start, stop)[..., :3])

    def frame_at(self, time_s: float) -> Image:
        index = min(self.frames_before(time_s - 0.5 / self.rate), self.count - 1)
        return self.pictures(index, index + 1)[0]

    def gaze(self, start: int, stop: int) -> Image:
        """Gaze maps, all zero where there are none."""
        return self._maps("gaze", start, stop)

    def fixations(self, start: int, stop: int) -> Image:
        """The recorded fixations, or else the peaks of the gaze maps."""
        if "fixations" in self.entries:
            return self._maps("fixations", start, stop)
        gaze = self.gaze(start, stop)
        return (gaze > FIXATION_PEAK * gaze.max(axis=(1, 2), keepdims=True)).astype(np.uint8)

    def _maps(self, kind: Kind, start: int, stop: int) -> Image:
        maps = np.zeros((stop - start, GAZE_SIZE, GAZE_SIZE), np.uint8)
        if (entry := self.entries.get(kind)) and (end := min(stop, entry.build().count)) > start:
            maps[: end - start] = entry.read(start, end)
        return maps


@dataclass
class Corpus:
    catalog: Catalog
    videos: list[Video]
    skipped: dict[str, str]


def _plan(source: VideoSource, cache: Path, video: Video) -> None:
    """Name the video's entries, and size those that are not there yet."""
    record = video.record
    paths: dict[Kind, Path | None] = {"frames": record.path, "gaze": record.gaze, "fixations": record.fixations}
    for kind, path in paths.items():
        if path is None:
            continue
        fps = record.fps
        if fps is None and kind != "frames" and path.is_dir():  # One map per frame of the video.
            length = measure(record.path, None)
            fps = length.frames / length.seconds if length.frames else None
        entry = video.entries[kind] = _about(kind, partial(Entry, cache, path, fps, kind, source.frames, record.parts))
        if entry.stored is None:
            times = _about(kind, partial(frame_times, path, fps))
            seconds = recorded_s(times[[within(record.parts, t) for t in times]] if record.parts else times)
            video.missing_bytes += ticks_before(seconds, source.rate) * entry.frame_bytes


def _about(kind: Kind, work: Callable[[], T]) -> T:
    try:
        return work()
    except PermissionError as error:
        raise BadVideo(f"no permission for {error.filename}") from error
    except BadVideo as error:
        raise BadVideo(str(error) if kind == "frames" else f"its {kind}: {error}") from error


def _build(video: Video) -> None:
    stored = {kind: _about(kind, entry.build) for kind, entry in video.entries.items()}
    frames, record = stored.pop("frames"), video.record
    video.count, video.digest, video.jumps = frames.count, frames.digest, frames.jumps
    for kind, maps in stored.items():
        if abs(maps.count - frames.count) > 1 or (record.parts and len(maps.jumps) != len(frames.jumps)):
            raise BadVideo(f"its {kind} lasts {maps.seconds:.2f} s, and the video {frames.seconds:.2f} s")
    ends = [("the collision at", event.accident_s) for event in record.events]
    for what, time_s in ends + [("a listed window to", window.end_s) for window in record.windows]:
        if time_s > frames.seconds + END_SLACK_S:
            late = f"{what} {time_s:g} s is past the video's end at {frames.seconds:.2f} s"
            raise BadVideo("; ".join([late, *frames.remarks]))
    needed = [(part.start_s, part.end_s) for part in record.parts]
    needed += [(max(0, e.accident_s - IMMINENT_S), e.accident_s) for e in record.events if frames.jumps]
    for start_s, end_s in needed:
        if video.frames_before(start_s) == video.frames_before(end_s):
            until = f"to {end_s:g} s" if end_s < math.inf else "s on"
            raise BadVideo(f"no picture from {start_s:g} {until}, where its part or its collision lies")


def _check_length(video: Video) -> None:
    """A copy that was cut or resampled would have its accident on another frame."""
    found, annotated = video.entries["frames"].build().source_frames, video.record.frames
    if annotated and abs(found - annotated) > 1:
        raise BadVideo(f"{found} frames, but the annotation is of {annotated}")


def _keep_good(step: Callable[[Video], None], videos: list[Video], label: str, bad: dict[str, str]) -> list[Video]:
    def attempt(video: Video) -> None:
        try:
            step(video)
        except BadVideo as error:
            bad[video.record.name] = str(error)

    list(in_parallel(attempt, videos, label))
    return [video for video in videos if video.record.name not in bad]


def some_of(names: list[str]) -> str:
    """All of a short list, and the start of a long one."""
    return ", ".join(names) if len(names) <= NAMES_SHOWN else f"{', '.join(names[:3])} and {len(names) - 3} more"


def list_problems(bad: dict[str, str]) -> str:
    """The bad videos, with one line per cause. A long list is cut short."""
    by_cause = defaultdict(list)
    for name, cause in sorted(bad.items()):
        by_cause[cause].append(name)
    lines = [f"  {some_of(names)}: {cause}" for cause, names in by_cause.items()]
    if len(lines) > CAUSES_SHOWN:
        lines[CAUSES_SHOWN:] = [f"  and {len(lines) - CAUSES_SHOWN} more causes"]
    if len(by_cause) > CAUSES_SHOWN or any(len(names) > NAMES_SHOWN for names in by_cause.values()):
        lines.append("  (`roadrisk data` lists all, with --prepare --data.skip_bad true --json.)")
    return "\n".join(lines)


def _check_space(cache: Path, videos: list[Video]) -> None:
    needed = sum(video.missing_bytes for video in videos)
    if not needed:
        return
    cache.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(cache).free
    sizes = f"{needed / 1e9:.2f} GB in {cache}, which has {free / 1e9:.2f} GB free"
    if needed > free:
        raise UserError(f"The frame cache needs {sizes}. Free some space, or give another --data.cache_dir.")
    say(f"Caching {sum(video.missing_bytes > 0 for video in videos)} videos: {sizes}.")


def _known_as(record: VideoRecord, catalog: Catalog) -> str:
    """A group that a user has named is the same drive in any folder. A file's name means little outside its own."""
    return f"{catalog.namespace if record.group == record.name else 'group'}:{record.group}"


def prepare(source: VideoSource, catalog: Catalog) -> Corpus:
    """Cache what is not cached yet. Stops on bad videos, unless the user chose to skip them."""
    cache, bad = source.cache, {record.name: record.problem for record in catalog.records if record.problem}
    videos = [Video(r, known_as=_known_as(r, catalog)) for r in catalog.records if r.name not in bad]
    videos = _keep_good(partial(_plan, source, cache), videos, "Checking videos", bad)
    _check_space(cache, videos)
    if bad and not source.skip_bad and any(video.missing_bytes for video in videos):
        say(f"{len(bad)} videos cannot be used. The rest are cached first, to make that list complete.")
    videos = _keep_good(_build, videos, "Caching videos", bad)
    videos = _keep_good(_check_length, videos, "Checking lengths", bad)
    if bad and not (source.skip_bad and videos):
        verb = "Add" if set(bad.values()) == {"absent"} else "Mend"
        advice = f"{verb} them, or use the other {len(videos)} alone with --data.skip_bad true."
        late = any(cause.startswith("the collision at") for cause in bad.values())
        hint = " In a manifest, frame numbers belong in a column collision_frame." * late
        raise UserError(
            f"{source.root}: {len(bad)} of {len(videos) + len(bad)} videos cannot be used.\n"
            f"{list_problems(bad)}\n{advice if videos else 'That is all of them.'}{hint}"
        )
    if bad:
        say(f"Left out {len(bad)} videos that cannot be used; {len(videos)} remain.")
    remarks = [f"{v.record.name}: {remark}." for v in videos for remark in v.entries["frames"].build().remarks]
    if len(remarks) > NAMES_SHOWN:
        remarks[NAMES_SHOWN:] = [f"And {len(remarks) - NAMES_SHOWN} more such remarks on videos."]
    return Corpus(replace(catalog, notes=[*catalog.notes, *remarks]), videos, dict(sorted(bad.items())))
