"""The annotation sheets of CAP-DATA and DADA-2000.

Columns are found by their headings, since the two sheets order their frame numbers differently.
Frame numbers count from 1.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fastexcel

from roadrisk.core.errors import UserError
from roadrisk.datamodules.sheets import column_name
from roadrisk.datamodules.video.lotvs.folders import Files, VideoId
from roadrisk.datamodules.video.records import Event, ListedWindow, VideoRecord
from roadrisk.datamodules.workbooks import open_workbook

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
