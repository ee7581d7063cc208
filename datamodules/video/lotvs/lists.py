"""Window lists, as DRIVE wrote them and CAP extended them: `type/id label start end toa[,sentence]`.

Frame numbers count from 0 in the video, and `end` is the window's last frame.
"""

import csv
import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from roadrisk.core.errors import UserError
from roadrisk.datamodules.sheets import PADDING, matching_lines
from roadrisk.datamodules.video.decoding import BadVideo, frame_files
from roadrisk.datamodules.video.lotvs.folders import Files, VideoId
from roadrisk.datamodules.video.records import Event, ListedWindow, Split, VideoRecord

DADA_FPS = 30.0
_FORM = "type/id label start end toa[,sentence]"
_LINE = re.compile(
    r"(\d{1,9})[/\\](\d{1,9})\s+([01])\s+(\d{1,9})\s+(\d{1,9})\s+(-?\d{1,9})(?:[ \"]*([,;\t])(.{0,9999}))?"
)


def _sentence(separator: str | None, rest: str | None) -> str:
    """A spreadsheet has made a cell of each part between the sentence's commas."""
    cells = next(csv.reader([rest], delimiter=separator)) if separator and rest else []
    return " ".join(",".join(cells).strip(PADDING).split())


def read_windows(path: Path, fps: float) -> dict[VideoId, list[ListedWindow]]:
    windows = defaultdict(list)
    for where, match in matching_lines(path, _LINE, _FORM, r"\S*\d[/\\]\d|\d+\W+\d"):
        label, start, end, toa = map(int, match.group(3, 4, 5, 6))
        if end < start or (label and not start <= toa <= end):
            raise UserError(f"{where}: a window needs start <= end, and a positive its toa between them.")
        event = Event(toa / fps) if label else None  # A negative's toa is a placeholder.
        text = _sentence(match[7], match[8])
        windows[VideoId.parse(*match.group(1, 2))].append(ListedWindow(start / fps, (end + 1) / fps, event, text))
    return dict(windows)


def _late_start(video: Path | None) -> str | None:
    """A list counts from the video's first frame, so a folder must have it."""
    with suppress(BadVideo, PermissionError):  # Preparing the cache reports those.
        if video and video.is_dir() and not re.search(r"(?<!\d)0*[01]\.\w+$", first := frame_files(video)[0]):
            return f"its frames start at {first}"
    return None


def listed_records(path: Path, split: Split, files: Mapping[VideoId, Files], fps: float) -> dict[VideoId, VideoRecord]:
    """A record for each video of one list."""
    records = {}
    for video, windows in read_windows(path, fps).items():
        found = files.get(video, Files())
        positives = [window for window in windows if window.event]
        records[video] = VideoRecord(
            str(video),
            found.video or path.parent / "rgb_videos" / str(video),
            str(video),
            events=tuple(sorted({window.event for window in windows if window.event})),
            text=(positives or windows)[0].text,
            split=split,
            fps=fps,
            gaze=found.gaze,
            fixations=found.fixations,
            windows=tuple(windows),
            problem=_late_start(found.video),
            tags={"accident_type": str(video.type)},
        )
    return records


def join_phases(phases: list[dict[VideoId, VideoRecord]]) -> tuple[list[VideoRecord], list[str]]:
    """The records, and a note. A video in several official splits stays in the one furthest from training."""
    records = {video: record for phase in phases for video, record in phase.items()}
    repeats = sum(map(len, phases)) - len(records)
    notes = [f"{repeats} videos are listed in two splits, and are kept in the later one only."] if repeats else []
    return [record for _, record in sorted(records.items())], notes
