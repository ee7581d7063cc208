"""Nexar's Dashcam Collision Prediction set, as Kaggle lays it out. Only its training part has labels."""

import re
from dataclasses import dataclass
from pathlib import Path

from roadrisk.core.errors import UserError
from roadrisk.datamodules.sheets import Row, read_rows
from roadrisk.datamodules.video.decoding import needs_rate
from roadrisk.datamodules.video.public import PublicSource, inside, not_listed, numbered_clips
from roadrisk.datamodules.video.readers.videos import number_in, read_event
from roadrisk.datamodules.video.records import Catalog, Event, VideoRecord

FPS = 30.0


def _clip(row: Row) -> tuple[int, tuple[Event, ...]]:
    if not (match := re.fullmatch(r"'?(\d{1,9})(?:[.,]0+|\.mp4)?", row["id"])):
        raise row.error(f"id is {row['id']!r}, which is not a clip's number.")
    events = read_event(row, "time_of_event", "time_of_alert")
    if number_in(row, "target") != len(events):
        raise row.error(f"target is {row['target']!r}. It must be 1 with a time_of_event, and 0 without.")
    return int(match[1]), events


def read_labels(path: Path) -> dict[int, tuple[Event, ...]]:
    clips: dict[int, tuple[Event, ...]] = {}
    for row in read_rows(path, ("id", "time_of_event", "time_of_alert", "target")):
        number, events = _clip(row)
        if clips.setdefault(number, events) != events:
            raise row.error(f"clip {row['id']} has another time in an earlier row.")
    if not clips:
        raise UserError(f"{path}: lists no clips.")
    return clips


@dataclass
class Nexar(PublicSource):
    """Nexar Dashcam Collision Prediction."""

    OBTAIN = (
        "To obtain Nexar's set: accept its terms at https://www.kaggle.com/competitions/nexar-collision-prediction/data"
        ", and unpack train.csv with train/00000.mp4 and so on beside it. test/ has no labels and is not needed."
    )

    def read(self, seed: int) -> Catalog:
        if not (sheet := self.find("train.csv", inner=("train",))):
            raise self.lacks("train.csv")
        labels, files, records = read_labels(sheet), numbered_clips(inside(sheet.parent, "train")), []
        for number, events in sorted(labels.items()):
            name = f"train/{number:05d}"
            path = files.get(number, sheet.parent / f"{name}.mp4")
            # The times are in seconds and the clips' rates vary a little, so a file keeps its own clock.
            records.append(VideoRecord(name, path, name, events, fps=(self.fps or FPS) if needs_rate(path) else None))
        test = inside(sheet.parent, "test.csv")
        unlabelled = f"{len(read_rows(test, ('id',)))} " if test.exists() else ""
        split_note = (
            f"Nexar's {unlabelled}test clips have no labels, so a seeded split of train.csv stands in. "
            "It is by clip, since no source videos are named."
        )
        notes = ["Nexar's positives include near misses."]
        notes += not_listed([f"train/{number:05d}" for number in files.keys() - labels.keys()], sheet.name)
        return Catalog(records, "nexar", frozenset({"Nexar"}), notes, split_note=split_note)
