"""A user's own videos, described by a manifest as people write it."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from unicodedata import normalize

from roadrisk.core.arrays import Floats
from roadrisk.core.errors import UserError, suggest
from roadrisk.datamodules.sheets import WORKBOOKS, Row, column_name, read_rows
from roadrisk.datamodules.video.decoding import BadVideo, frame_files, frame_times, needs_rate
from roadrisk.datamodules.video.records import SPLITS, Catalog, Event, Part, VideoRecord
from roadrisk.datamodules.video.source import VideoSource

SHEETS = (".csv", ".tsv", *WORKBOOKS)
_CRASH = "(collision|crash|accident|impact|event|incident)"
_UNIT = r"(_(time|timestamp|at|in|s|secs?|seconds?|ms|frames?(_(no|nr|num|number|index|idx|id))?))"
# Each column, and the other names that it is read under. A bare `collision` may be a label, and `from` a place.
COLUMNS = {
    "video": r"(video|clip|file)(_?(file|name|path|id))*|path|name",
    "collision_s": rf"{_CRASH}{_UNIT}+|(time|frame)(_of)?_{_CRASH}{_UNIT}*|toa{_UNIT}*",
    "onset_s": rf"(onset|time_of_alert){_UNIT}*",
    "start_s": rf"(clip_|trim_)?(start|begin){_UNIT}*|from{_UNIT}+|(time|frame)_start|first_frame",
    "end_s": rf"(clip_|trim_)?(end|stop){_UNIT}*|(to|until){_UNIT}+|(time|frame)_end|last_frame",
    "text": "text",
    "gaze": "gaze",
    "group": "groups?|group_(id|name)",
    "split": "splits?",
    "fps": "fps|frame_?rate",
}
TOTAL = r"(grand |sub ?)?(totals?|totale|totaal|sum|summe|gesamt|count|average|mean)\b(?!.*\.[a-z]\w+$).*"
LABEL = rf"(is_|has_)?({_CRASH}|near_miss|label|class|target|positive)(_(label|type))?|y"
ACCIDENT = r"accident|crash|collision"
NORMAL = r"0([.,]0+)?|n|false|neg(ative)?|normal.*|safe|ok|non?([\W_].*|accident|crash|collision)?"

MAX_EVENTS = 500
Seconds = Callable[[Row, str], float | None]


class NoManifest(UserError):
    """A folder has no sheet that lists its videos."""


def number_in(row: Row, column: str) -> float | None:
    """A number with a decimal point or comma, or a time as h:mm:ss."""
    if not (text := row[column]):
        return None
    plain = re.sub(r"\s*(s|sec|fps)$|(?<=\d)(,(?=\d{3}\.)|\.(?=\d{3},)| (?=\d{3}\b))", "", normalize("NFKC", text))
    try:
        parts = [float(part) for part in plain.replace(",", ".").split(":")]
    except ValueError:
        parts = [math.nan]
    if len(parts) > 3 or text.startswith("-") or not all(0 <= part < math.inf for part in parts):
        raise row.error(f"{column} is {text!r}, which is not a number of 0 or more.")
    return sum(part * 60**power for power, part in enumerate(reversed(parts)))


def locate(row: Row, column: str, folder: Path) -> Path:
    """A Mac spells an accent as a character of its own, in file names or in the manifest."""
    if re.search(r"[^/\\]{256}", name := row[column].replace("\\", "/")):
        raise row.error("a name is longer than any file's can be.")
    spellings = [folder / name, *(folder / normalize(form, name) for form in ("NFC", "NFD") if not name.isascii())]
    return next((path for path in spellings if path.exists()), spellings[0]).resolve()


def _columns(names: Collection[str]) -> dict[str, list[str]]:
    """For each of our columns, those that stand for it. Its own name comes first."""
    found = {ours: [name for name in names if re.fullmatch(pattern, name)] for ours, pattern in COLUMNS.items()}
    return {ours: sorted(theirs, key=ours.__ne__) for ours, theirs in found.items()}


def _named(cells: list[str]) -> int:
    return sum(map(bool, _columns(list(map(column_name, cells))).values()))


def find_manifest(folder: Path) -> Path:
    """The sheet that is called manifest, or else the only one whose columns are a manifest's."""
    sheets = [p for p in sorted(folder.iterdir()) if p.suffix.lower() in SHEETS and not p.name.startswith((".", "~$"))]
    if not (found := [path for path in sheets if path.stem.lower() == "manifest"]):
        for path in sheets:
            with suppress(UserError):
                columns = _columns([name for row in read_rows(path, (), _named)[:1] for name in row.cells])
                found += [path] * bool(columns["video"] and columns["collision_s"])
    if len(found) > 1:
        raise UserError(f"{folder}: has both {found[0].name} and {found[1].name}. Give one of them as --data.root.")
    if not found:
        others = f" Give {sheets[0].name} as --data.root, if it is one." if sheets else ""
        raise NoManifest(
            f"{folder}: no manifest.csv, nor another sheet with the columns video and collision_s.{others} "
            "`roadrisk data videos --data.root FOLDER --out manifest.csv` drafts one."
        )
    return found[0]


class Manifest:
    """`rows` are those that list a video."""

    def __init__(self, path: Path) -> None:
        self.folder, rows = path.parent, read_rows(path, (), _named)
        if not rows:
            raise UserError(f"{path}: lists no videos.")
        names = [name for name in rows[0].cells if name]
        columns = self.columns = _columns(names)
        if missing := ", ".join(name for name in ("video", "collision_s") if not columns[name]):
            raise UserError(f"{path}: no header with the column {missing}. Found: {', '.join(names)[:200]}.")
        for name in names:
            if re.search(r"\d", name) and re.fullmatch(COLUMNS["collision_s"], re.sub(r"_?\d+", "", name)):
                raise UserError(f"{path}: the column {name} is not read. Give each collision a row of its own.")
            if columns["start_s"] and not columns["end_s"] and re.fullmatch(f"(duration|length){_UNIT}*", name):
                raise UserError(f"{path}: the column {name} is not read. Give the end of each part as end_s.")
        # Of `video` and `path`, the one that names files.
        files = (name for name in columns["video"] if any(self._exists(row, name) for row in rows[:20]))
        columns["video"] = [video := next(files, columns["video"][0])]
        # Beside the collision's time, an event's is something else.
        certain = [name for name in columns["collision_s"] if not re.search("event|incident", name)]
        columns["collision_s"] = certain or columns["collision_s"]
        self.rows = [row for row in rows if not self._is_total(row, video)]
        self.tags = [name for name in names if not any(name in theirs for theirs in columns.values())]
        times = (self.cell(row, name) for row in self.rows for name in COLUMNS if name.endswith("_s"))
        self.decimal_marks = {found[1] for text in times if (found := re.search(r"([.,])(?!\d{3}\b)\d", text))}
        for name in self.tags:
            self._check_label(name)

    def _exists(self, row: Row, column: str) -> bool:
        return bool(row[column]) and len(row[column]) < 256 and locate(row, column, self.folder).exists()

    def _is_total(self, row: Row, video: str) -> bool:
        cells: Iterable[str] = [row[video]] if row[video] and not row[video].isdecimal() else row.cells.values()
        return any(re.fullmatch(TOTAL, cell.lower()) for cell in cells) and not self._exists(row, video)

    def _check_label(self, name: str) -> None:
        """A row without a time is normal driving, so no other cell may say otherwise."""
        timed = {row[name].lower(): row for row in self.rows if self.cell(row, "collision_s") and row[name]}
        untimed = {row[name].lower(): row for row in self.rows[::-1] if not self.cell(row, "collision_s") and row[name]}
        is_label, advice = bool(re.fullmatch(LABEL, name)), " If it is no label, rename the column."
        for value, row in untimed.items():
            # A word that is not known means normal driving if all rows without a time have it, and no other row.
            unclear = value in timed or len(untimed) > 1 or re.match(rf"1|y|x|true|pos|near|.*({ACCIDENT})", value)
            if re.fullmatch(ACCIDENT, value) or (is_label and unclear and not re.fullmatch(NORMAL, value)):
                raise row.error(
                    f"{name} is {row[name]!r}, but collision_s is empty, which means normal driving. "
                    f"Give the time of the collision, or else empty that cell.{advice * is_label}"
                )
        for value, row in timed.items():
            if is_label and name != "class" and re.fullmatch(NORMAL, value):
                raise row.error(f"{name} is {row[name]!r}, but collision_s is given. Empty one of them.{advice}")

    def column(self, row: Row, ours: str) -> str:
        """The column that gives the row's value for one of ours."""
        return next((name for name in self.columns[ours] if row[name]), ours)

    def cell(self, row: Row, ours: str) -> str:
        return row[self.column(row, ours)] if self.columns[ours] else ""

    def unit(self, row: Row, ours: str) -> str:
        """A bare `start`, `end` or `onset` has the collision's unit."""
        name = self.column(row, ours)
        name = self.columns["collision_s"][0] if name in ("start", "end", "onset") else name
        return "frame" if "frame" in name else "ms" if name.endswith("_ms") else "s"

    def seconds(self, row: Row, ours: str, video: Path, times: Callable[[], Floats]) -> float | None:
        """Frames count from 0, or in a folder as its files do. An end frame is the last of its part."""
        column, unit = self.column(row, ours), self.unit(row, ours)
        if (grouped := re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}", row[column])) and self.decimal_marks - {grouped[1]}:
            raise row.error(f"{column} is {row[column]!r}, but other times have another decimal mark. Use only one.")
        if (value := number_in(row, column)) is None or unit == "s":
            return value
        if not re.fullmatch(r"\d+([.,]00?)?", row[column]):
            raise row.error(f"{column} is {row[column]!r}, which is not a whole number in plain digits.")
        if unit == "ms":
            return value / 1000
        first, count = 0, len(times()) - 1
        if video.is_dir() and count > 1:
            low, high = (int(re.findall(r"\d+", name)[-1]) for name in frame_files(video)[:: count - 1])
            first = low if high - low == count - 1 else 0
        if not first - 1 <= value <= (math.inf if ours == "end_s" else first + count):
            raise BadVideo(f"{column} {value:.0f} is not among its frames {first} to {first + count - 1}")
        return round(float(times()[min(max(0, int(value) - first + (ours == "end_s")), count)]), 6)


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
        columns = ["video", "collision_s", "onset_s", "group", *["fps"] * any(map(needs_rate, videos))]
        sheet = csv.DictWriter(file, columns)
        sheet.writeheader()
        # A spreadsheet would run a name that starts like a formula.
        sheet.writerows({"video": name if name[0].isalnum() or name[0] == "/" else f"./{name}"} for name in names)


@dataclass
class Videos(VideoSource):
    """A manifest, or the folder that holds it."""

    def read(self, seed: int) -> Catalog:
        root = self.root.expanduser().absolute() if self.root and self.root.expanduser().is_file() else self.folder
        return Catalog(read_manifest(root, self.fps), namespace=str(root if root.is_dir() else root.parent.resolve()))
