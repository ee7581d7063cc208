"""A user's own videos, described by a manifest."""

import csv
import math
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from unicodedata import normalize

from roadrisk.core.errors import UserError, suggest
from roadrisk.datamodules.sheets import Row
from roadrisk.datamodules.video.decoding import BadVideo, frame_times, needs_rate
from roadrisk.datamodules.video.manifest import Manifest, find_manifest, locate, number_in
from roadrisk.datamodules.video.records import SPLITS, Catalog, Event, Part, VideoRecord
from roadrisk.datamodules.video.source import VideoSource

MAX_EVENTS = 500
Seconds = Callable[[Row, str], float | None]


def read_event(row: Row, accident: str, onset: str, seconds: Seconds = number_in) -> tuple[Event, ...]:
    """The row's event, if it has one, from the columns of those names."""
    accident_s, onset_s = seconds(row, accident), seconds(row, onset)
    if onset_s is not None and accident_s is None:
        raise row.error(f"{onset} is given, but {accident} is empty.")
    if onset_s is not None and accident_s is not None and onset_s > accident_s:
        raise row.error(f"{onset} {onset_s:g} is after {accident} {accident_s:g}.")
    if accident_s == 0:
        raise row.error(f"{accident} is 0, so no frame comes before it. Leave it empty for no collision.")
    return () if accident_s is None else (Event(accident_s, onset_s),)


def _record(manifest: Manifest, row: Row, path: Path, default_fps: float | None) -> VideoRecord:
    cell = partial(manifest.cell, row)
    name, fps = Path(cell("video").replace("\\", "/")).as_posix(), number_in(row, manifest.column(row, "fps"))
    if fps == 0:
        raise row.error("fps is 0.")
    if cell("split") and cell("split").lower() not in SPLITS:
        raise row.error(f"split is {cell('split')!r}. {suggest(cell('split'), set(SPLITS.values()))}")
    return VideoRecord(
        name,
        path,
        group=normalize("NFC", " ".join(cell("group").casefold().split())) or name,
        text=" ".join(cell("text").split()),
        split=SPLITS.get(cell("split").lower()),
        fps=(fps or default_fps) if needs_rate(path) else None,
        gaze=locate(row, "gaze", manifest.folder) if row["gaze"] else None,
        tags={name: row[name].lower() for name in manifest.tags if row[name]},
    )


def _part(row: Row, seconds: Seconds, text: str) -> Part:
    start_s, end_s = seconds(row, "start_s") or 0.0, seconds(row, "end_s")
    part = Part(start_s, math.inf if end_s is None else end_s, read_event(row, "collision_s", "onset_s", seconds), text)
    if part.end_s <= start_s:
        raise row.error(f"end_s {end_s:g} is not after start_s {start_s:g}.")
    if not all(start_s < event.accident_s <= part.end_s for event in part.events):
        raise row.error("collision_s is not between start_s and end_s. All three count from the start of the file.")
    return part


def _video(manifest: Manifest, rows: list[Row], path: Path, fps: float | None) -> VideoRecord:
    """Each row of a video adds an event or a part. Its other cells may be empty, but may not disagree."""
    records = [_record(manifest, row, path, fps) for row in rows]
    record = replace(records[0], tags={name: value for other in records[::-1] for name, value in other.tags.items()})
    for row, other in zip(rows, records, strict=True):
        for column in ("group", "split", "fps", "gaze"):
            if manifest.cell(row, column) and getattr(other, column) != getattr(record, column):
                raise row.error(f"{other.name} has another {column} in an earlier row.")
    seconds = partial(manifest.seconds, video=path, times=cache(partial(frame_times, path, record.fps)))
    try:
        listed = [_part(row, seconds, other.text) for row, other in zip(rows, records, strict=True)]
    except BadVideo as error:  # Frame numbers cannot be timed without their video.
        return replace(record, problem=str(error))
    if len(events := tuple(sorted({event for part in listed for event in part.events}))) > MAX_EVENTS:
        raise rows[-1].error(f"{record.name} has more than the limit of {MAX_EVENTS} events.")
    parts: dict[tuple[float, float], Part] = {}
    for row, part in zip(rows, listed, strict=True):
        held = tuple(event for event in events if part.start_s < event.accident_s <= part.end_s)
        if held and not part.events:
            raise row.error(f"{record.name} is listed both with and without a collision.")
        first = parts.get((part.start_s, part.end_s), part)
        parts[part.start_s, part.end_s] = replace(part, events=held, text=first.text or part.text)
    chosen = () if list(parts) == [(0, math.inf)] else tuple(parts[bounds] for bounds in sorted(parts))
    return replace(record, events=events, parts=chosen, text=next((r.text for r in records if r.text), ""))


def read_manifest(root: Path, fps: float | None) -> list[VideoRecord]:
    """`root` is the manifest, or its folder."""
    manifest, by_path = Manifest(find_manifest(root) if root.is_dir() else root), defaultdict(list)
    has_splits = any(manifest.cell(row, "split") for row in manifest.rows)
    for row in manifest.rows:
        if not manifest.cell(row, "video"):
            raise row.error("the video cell is empty.")
        by_path[path := locate(row, manifest.column(row, "video"), manifest.folder)].append(row)
        if has_splits and not manifest.cell(by_path[path][0], "split"):
            raise row.error("split is empty. Give every video a split, or none.")
    return sorted((_video(manifest, rows, path, fps) for path, rows in by_path.items()), key=lambda record: record.name)


def draft_manifest(videos: Collection[Path], path: Path) -> None:
    """Videos outside the draft's folder get their whole path, so that it can be used where it is, or be moved."""
    if path.exists():
        raise UserError(f"--out {path}: already exists, and is never overwritten.")
    folder = path.parent.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    names = [(video.relative_to(folder) if video.is_relative_to(folder) else video).as_posix() for video in videos]
    with path.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        sheet = csv.DictWriter(
            file, ["video", "collision_s", "onset_s", "group", *["fps"] * any(map(needs_rate, videos))]
        )
        sheet.writeheader()
        # A spreadsheet would run a name that starts like a formula.
        sheet.writerows({"video": name if name[0].isalnum() or name[0] == "/" else f"./{name}"} for name in names)


@dataclass
class Videos(VideoSource):
    """A manifest, or the folder that holds it."""

    def read(self, seed: int) -> Catalog:
        root = self.root.expanduser().absolute() if self.root and self.root.expanduser().is_file() else self.folder
        return Catalog(read_manifest(root, self.fps), namespace=str(root if root.is_dir() else root.parent.resolve()))
