"""A user's own folder of videos, described by its manifest.csv."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

from roadrisk.core.errors import UserError, suggest
from roadrisk.datamodules.sheets import Row, read_rows
from roadrisk.datamodules.video.decoding import needs_rate
from roadrisk.datamodules.video.records import SPLITS, Catalog, Event, VideoRecord
from roadrisk.datamodules.video.source import VideoSource

MAX_EVENTS = 500
REQUIRED = ("video", "collision_s")
OPTIONAL = ("onset_s", "text", "gaze", "group", "split", "fps")
# Names that can only have meant an optional column. Ignoring one would lose a split or a group unnoticed.
MISSPELT = {"onset": "onset_s", "groups": "group", "group_id": "group", "splits": "split", "frame_rate": "fps"}


def number_in(row: Row, column: str) -> float | None:
    """A number with a decimal point or comma, or a time as h:mm:ss."""
    if not (text := row[column]):
        return None
    try:
        parts = [float(part) for part in re.sub(r"\s*(s|sec|fps)$", "", text).replace(",", ".").split(":")]
    except ValueError:
        parts = [math.nan]
    if len(parts) > 3 or text.startswith("-") or not all(0 <= part < math.inf for part in parts):
        raise row.error(f"{column} is {text!r}, which is not a number of 0 or more.")
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))


def read_event(row: Row, accident: str, onset: str) -> tuple[Event, ...]:
    """The row's event, if it has one, from the columns of those names."""
    accident_s, onset_s = number_in(row, accident), number_in(row, onset)
    if onset_s is not None and accident_s is None:
        raise row.error(f"{onset} is given, but {accident} is empty.")
    if onset_s is not None and accident_s is not None and onset_s > accident_s:
        raise row.error(f"{onset} {onset_s:g} is after {accident} {accident_s:g}.")
    if accident_s == 0:
        raise row.error(f"{accident} is 0, so no frame comes before it. Leave it empty for no collision.")
    return () if accident_s is None else (Event(accident_s, onset_s),)


def _path(root: Path, cell: str) -> Path:
    """A Mac spells an accent as a character of its own, in file names or in the manifest."""
    name = cell.replace("\\", "/")
    spellings = [root / name, *(root / normalize(form, name) for form in ("NFC", "NFD") if not name.isascii())]
    return next((path for path in spellings if path.exists()), spellings[0]).resolve()


def _record(root: Path, row: Row, default_fps: float | None) -> VideoRecord:
    if not row["video"]:
        raise row.error("the video cell is empty.")
    if re.search(r"[^/\\]{256}", f"{row['video']}/{row['gaze']}"):
        raise row.error("a name is longer than any file's can be.")
    name, path = Path(row["video"].replace("\\", "/")).as_posix(), _path(root, row["video"])
    events, fps = read_event(row, "collision_s", "onset_s"), number_in(row, "fps")
    if fps == 0:
        raise row.error("fps is 0.")
    if row["split"] and row["split"].lower() not in SPLITS:
        raise row.error(f"split is {row['split']!r}. {suggest(row['split'], set(SPLITS.values()))}")
    return VideoRecord(
        name,
        path,
        group=normalize("NFC", " ".join(row["group"].casefold().split())) or name,
        events=events,
        text=" ".join(row["text"].split()),
        split=SPLITS.get(row["split"].lower()),
        fps=(fps or default_fps) if needs_rate(path) else None,
        gaze=_path(root, row["gaze"]) if row["gaze"] else None,
        tags={name: row[name].lower() for name in row.cells if name not in ("", *REQUIRED, *OPTIONAL) and row[name]},
    )


def _merge(row: Row, first: VideoRecord, other: VideoRecord) -> VideoRecord:
    """A further row of the same video adds an event. Its other cells may be empty, but may not disagree."""
    if bool(first.events) != bool(other.events):
        raise row.error(f"{other.name} is listed both with and without a collision.")
    for column in ("group", "split", "fps", "gaze"):
        if row[column] and getattr(other, column) != getattr(first, column):
            raise row.error(f"{other.name} has another {column} in an earlier row.")
    if len(events := tuple(sorted({*first.events, *other.events}))) > MAX_EVENTS:
        raise row.error(f"{other.name} has more than the limit of {MAX_EVENTS} events.")
    return replace(first, events=events, text=first.text or other.text, tags={**other.tags, **first.tags})


def read_manifest(root: Path, fps: float | None) -> list[VideoRecord]:
    manifest = next((path for path in sorted(root.iterdir()) if path.name.lower() == "manifest.csv"), None)
    if manifest is None:
        raise UserError(
            f"{root}: no manifest.csv. Write one with the columns video and collision_s (empty for none), "
            f"and optionally {', '.join(OPTIONAL)}."
        )
    rows = read_rows(manifest, REQUIRED)
    if not rows:
        raise UserError(f"{manifest}: lists no videos.")
    for wrong, right in MISSPELT.items():
        if wrong in rows[0].cells and right not in rows[0].cells:
            raise UserError(f"{manifest}: the column {wrong} is not read. Name it {right}, or something else.")
    records: dict[Path, VideoRecord] = {}
    has_splits = any(row["split"] for row in rows)
    for row in rows:
        record = _record(root, row, fps)
        record = records[record.path] = _merge(row, records[record.path], record) if record.path in records else record
        if has_splits and record.split is None:
            raise row.error("split is empty. Give every video a split, or none.")
    return sorted(records.values(), key=lambda record: record.name)


@dataclass
class Videos(VideoSource):
    """A folder with manifest.csv."""

    def read(self, seed: int) -> Catalog:
        return Catalog(read_manifest(self.folder, self.fps), namespace=str(self.folder))
