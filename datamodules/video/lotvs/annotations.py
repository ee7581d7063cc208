"""The window lists and annotation sheets of CAP-DATA and DADA-2000, and which sheet row describes which video.

A list is as DRIVE wrote it and CAP extended it: `type/id label start end toa[,sentence]`. Its frame numbers count from
0 in the video, and `end` is the window's last frame.

A sheet's frame numbers count from 1. Its columns are found by their headings, since the two sheets order them
differently. The frame count is the only evidence that both a row and a video have.
"""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fastexcel

from roadrisk.core.console import in_parallel
from roadrisk.core.errors import UserError
from roadrisk.datamodules.sheets import PADDING, column_name, matching_lines, open_workbook
from roadrisk.datamodules.video.decoding import BadVideo, frame_files, measure
from roadrisk.datamodules.video.lotvs.folders import Files, VideoId
from roadrisk.datamodules.video.records import Event, ListedWindow, Split, VideoRecord

DADA_FPS = 30.0
_FORM = "type/id label start end toa[,sentence]"
_LINE = re.compile(
    r"(\d{1,9})[/\\](\d{1,9})\s+([01])\s+(\d{1,9})\s+(\d{1,9})\s+(-?\d{1,9})(?:[ \"]*([,;\t])(.{0,9999}))?"
)

HEADINGS = {
    "number": "video",
    "type": "type",
    "collides": "whether_an_accident_occurred_1_0",
    "onset": "abnormal_start_frame",
    "collision": "accident_frame",
    "frames": "total_frames",
    "text": "texts",
}
# Each tag, with the first word of its heading and the meanings of its codes from 1. A sheet may lack them.
TAGS = {
    "weather": ("weather", ("sunny", "rainy", "snowy", "foggy")),
    "light": ("light", ("day", "night")),
    "scene": ("scenes", ("highway", "tunnel", "mountain", "urban", "rural")),
    "road": ("linear", ("arterial", "curve", "intersection", "T-junction", "ramp")),
}

MAX_SHIFT = 3
# Up to this accident type, DADA's two numberings give a type the same number.
LAST_COMMON_TYPE = 20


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


@dataclass(frozen=True)
class Annotation:
    onset: int
    collision: int | None
    frames: int
    text: str
    tags: dict[str, str]

    def record(self, video: VideoId, files: Files, absent: Path, fps: float) -> VideoRecord:
        onset_s = (self.onset - 1) / fps
        events: tuple[Event, ...] = ()
        windows: tuple[ListedWindow, ...] = ()
        if self.collision is not None:
            events = (Event((self.collision - 1) / fps, onset_s),)
        else:  # Something happens at the onset, but there is no time to anticipate. Only the part before is normal.
            windows = (ListedWindow(0, max(onset_s, 1 / fps), None, self.text),)
        path = files.video or absent
        name, maps = str(video), (files.gaze, files.fixations)
        return VideoRecord(name, path, name, events, self.text, None, fps, *maps, windows, tags=self.tags)


def _table(path: Path) -> list[dict[str, Any]]:
    try:
        book = open_workbook(path)
        for name in book.sheet_names:  # The first sheet is only a list of sentences.
            table = book.load_sheet(name, dtypes="string").to_polars()
            columns = {column_name(column): column for column in table.columns}
            if set(HEADINGS.values()) <= set(columns):
                by_word = {heading.partition("_")[0]: heading for heading in columns}
                wanted = HEADINGS | {tag: by_word[word] for tag, (word, _) in TAGS.items() if word in by_word}
                return table.select(**{key: table[columns[heading]] for key, heading in wanted.items()}).to_dicts()
    except fastexcel.FastExcelError as error:
        raise UserError(f"{path}: not a readable workbook ({str(error).splitlines()[0]}).") from error
    raise UserError(f"{path}: no sheet has the columns {', '.join(HEADINGS.values())}. Use MM-AU's workbook.")


def _meaning(tag: str, cell: str | None) -> str | None:
    return {str(code): word for code, word in enumerate(TAGS[tag][1], 1)}.get((cell or "").strip().removesuffix(".0"))


def read_sheet(path: Path, digits: int) -> dict[VideoId, Annotation]:
    rows: dict[VideoId, Annotation] = {}
    for line, row in enumerate(_table(path), 2):
        if not any(row.values()):
            continue
        text = " ".join(re.sub(r"\[(CLS|SEP)\]", " ", row.pop("text") or "").split())
        tags = {tag: word for tag in TAGS if (word := _meaning(tag, row.pop(tag, None)))}
        try:
            n = {key: int(float(value)) for key, value in row.items()}
        except (TypeError, ValueError, OverflowError) as error:
            raise UserError(f"{path}, row {line}: a cell is empty, or not a number.") from error
        video, collision = VideoId(n["type"], n["number"], digits), n["collision"] if n["collides"] else None
        if video in rows:
            raise UserError(f"{path}, row {line}: {video} is listed twice.")
        if not 1 <= n["onset"] <= (n["onset"] if collision is None else collision) <= n["frames"]:
            raise UserError(f"{path}, row {line}: the onset, accident and total frames of {video} are out of order.")
        rows[video] = Annotation(n["onset"], collision, n["frames"], text, tags | {"accident_type": str(video.type)})
    return rows


def count_frames(files: Mapping[VideoId, Files]) -> dict[VideoId, int]:
    """Of the videos that can be opened. Preparing the cache reports the others."""

    def count(video: VideoId) -> int:
        try:
            return measure(path, 1).frames if (path := files[video].video) else 0
        except (BadVideo, PermissionError):
            return 0

    videos = sorted(files)
    return {video: n for video, n in zip(videos, in_parallel(count, videos, "Counting frames"), strict=True) if n}


def _runs(counts: Mapping[VideoId, int], totals: Mapping[VideoId, int]) -> dict[VideoId, dict[VideoId, int]]:
    """For each video and each nearby row of its length: how many videos in a row fit under that same shift."""
    by_length = defaultdict(list)
    for row, total in totals.items():
        by_length[total].append(row)
    runs: dict[VideoId, dict[VideoId, int]] = {video: {} for video in counts}
    for order in (sorted(counts), sorted(counts, reverse=True)):
        streaks: dict[tuple[int, int, int], int] = {}
        for video in order:
            rows = [row for row in by_length[counts[video]] if abs(row.number - video.number) <= MAX_SHIFT]
            shifts = {row: (video.type, row.type, row.number - video.number) for row in rows}
            streaks = {shift: streaks.get(shift, 0) + 1 for shift in shifts.values()}
            for row, shift in shifts.items():
                runs[video][row] = runs[video].get(row, -1) + streaks[shift]
    return runs


def align(counts: Mapping[VideoId, int], totals: Mapping[VideoId, int]) -> dict[VideoId, VideoId]:
    """The rows of videos in DADA's old numbering, where the evidence leaves no doubt.

    The new numbering renamed types and dropped videos, but kept their order. One equal length is often
    chance, so a row under another number needs a neighbour that agrees, and under another type two.
    """
    rows = {}
    for video, runs in _runs(counts, totals).items():
        same_type = video.type <= LAST_COMMON_TYPE
        runs = {row: n for row, n in runs.items() if row.type == video.type or not same_type}
        best = [row for row, n in runs.items() if n == max(runs.values())]
        if len(best) == 1 and runs[best[0]] >= (3 if not same_type else 1 if best[0] == video else 2):
            rows[video] = best[0]
    claims = Counter(rows.values())
    return {video: row for video, row in rows.items() if claims[row] == 1}


def mismatches(counts: Mapping[VideoId, int], totals: Mapping[VideoId, int]) -> dict[VideoId, str]:
    """What speaks against giving each video the row of its own id."""
    problems = {}
    for video, runs in _runs(counts, totals).items():
        if video not in totals:
            continue
        if counts[video] != totals[video]:
            problems[video] = f"{counts[video]} frames, but {totals[video]} in the sheet"
        elif video.digits == 3 and runs[best := max(runs, key=runs.__getitem__)] > max(runs[video], 2):
            problems[video] = f"its neighbours' lengths show that it is the sheet's {best}"
    return problems
