"""CCD, the Car Crash Dataset: crashes cut from YouTube videos, and normal clips from BDD100K."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from roadrisk.core.errors import UserError
from roadrisk.datamodules.sheets import matching_lines
from roadrisk.datamodules.video.public import PublicSource, entries, inside, not_listed, numbered_clips
from roadrisk.datamodules.video.records import Catalog, Event, Split, VideoRecord

FPS, FRAMES = 10.0, 50
CRASH, NORMAL, SHEET = "Crash-1500", "Normal", "Crash-1500.txt"
# Any separator and quoting, as a spreadsheet leaves them. Timing, weather and ego follow, and only crashes have them.
CRASH_LINE = re.compile(r"(\d{1,6})[^\w\[]*\[([^\]]*)\]\W*\d+(?:\.0+)?\W+(\d{1,6})\b(.*)")
TAGS = {"light": "day|night", "weather": "normal|rainy|snowy", "ego_involved": "yes|no"}
SPLIT_LINE = re.compile(r"(?:(?P<crash>positive)|negative)[/\\](?P<id>\d{1,6})(?:\.\w+)?(?:\W+(?(crash)1|0))?", re.I)
SPLIT_FORM = "positive/000001.npz 1` or `negative/000001.npz 0"
BEGINS = r"\d+\W+\d|\d+\W*\[|(posi|nega)tive[/\\]"
CONFOUNDED = "CCD's crashes come from YouTube and its normal clips from BDD100K, so a clip's look may tell its class."


def read_crashes(path: Path) -> dict[int, tuple[int, int, dict[str, str]]]:
    """Each crash clip's first accident frame, the number of its YouTube video, and its tags."""
    crashes: dict[int, tuple[int, int, dict[str, str]]] = {}
    for where, match in matching_lines(path, CRASH_LINE, "id,[50 labels],startframe,youtubeID,...", BEGINS):
        labels = re.findall(r"\w+", match[2])
        if len(labels) != FRAMES or set(labels) != {"0", "1"} or labels[0] == "1":
            raise UserError(f"{where}: needs {FRAMES} labels, which start with 0 and turn to 1.")
        found = {tag: re.search(rf"\b({words})\b", match[4].lower()) for tag, words in TAGS.items()}
        crash = labels.index("1"), int(match[3]), {tag: word[0] for tag, word in found.items() if word}
        if crashes.setdefault(int(match[1]), crash) != crash:
            raise UserError(f"{where}: clip {match[1]} has other values in an earlier line.")
    return crashes


def read_splits(videos: Path) -> dict[tuple[str, int], Split]:
    """The official split, which lies among the features. Empty if those were not downloaded."""
    places = [found for folder in (videos.parent, videos) for found in reversed(entries(folder, "*_features"))]
    places += [videos, videos.parent]
    place = next((p for p in places if entries(p, "train.txt") + entries(p, "test.txt")), None)
    splits: dict[tuple[str, int], Split] = {}
    lists: dict[Split, Path] = {"train": inside(place, "train.txt"), "test": inside(place, "test.txt")} if place else {}
    for split, path in lists.items():
        for where, match in matching_lines(path, SPLIT_LINE, SPLIT_FORM, BEGINS):
            if splits.setdefault((CRASH if match["crash"] else NORMAL, int(match["id"])), split) != split:
                raise UserError(f"{where}: this clip is in train.txt too.")
    return splits


def _overlap(records: list[VideoRecord]) -> str:
    trained = {record.source_video for record in records if record.split == "train"}
    tested = [record.source_video for record in records if record.split == "test" and record.source_video]
    if not (shared := [video for video in tested if video in trained]):
        return ""
    return (
        f"SHARED SOURCES: in CCD's official split, {len(shared)} of the {len(tested)} test crashes are cut from "
        f"{len(set(shared))} YouTube videos that also give training crashes. --data.split grouped keeps them apart."
    )


@dataclass
class Ccd(PublicSource):
    """The Car Crash Dataset."""

    OBTAIN = (
        "To obtain CCD (for research): follow the download link at https://github.com/Cogito2012/CarCrashDataset. "
        "Take videos/, and for the official split vgg16_features/train.txt and test.txt; the features are not needed."
    )

    def read(self, seed: int) -> Catalog:
        if not (sheet := self.find(SHEET, inner=("crash-1500", "normal"))):
            raise self.lacks(f"videos/{SHEET}")
        crashes, splits, fps = read_crashes(sheet), read_splits(sheet.parent), self.fps or FPS
        folders = {kind: inside(sheet.parent, kind) for kind in (CRASH, NORMAL)}
        files = {(kind, n): path for kind, folder in folders.items() for n, path in numbered_clips(folder).items()}
        official = bool(splits) and self.split == "official"
        every = {*splits, *((CRASH, n) for n in crashes), *(clip for clip in files if NORMAL in clip)}
        clips = set(splits) if official else every

        records = []
        for kind, number in sorted(clips):
            name, split = f"{kind}/{number:06d}", splits[kind, number] if official else None
            path = files.get((kind, number), sheet.parent / f"{name}.mp4")
            record = VideoRecord(name, path, name, split=split, fps=fps)
            if kind == CRASH and number not in crashes:
                record = replace(record, problem=f"no line in {SHEET}")
            elif kind == CRASH:
                frame, youtube, tags = crashes[number]
                video = f"ccd-youtube-{youtube:04d}"
                group = f"{video}-test" if split == "test" else video
                events = (Event(frame / fps),)
                record = replace(record, events=events, frames=FRAMES, group=group, source_video=video, tags=tags)
            records.append(record)

        why = "shares those between training and test, and is for --protocol paper"
        if self.split == "official":
            why = "needs vgg16_features/train.txt and test.txt, which are not here"
        seeded = f"The split is seeded, by YouTube video. CCD's official one {why}."
        unused = not_listed([f"{kind}/{n:06d}" for kind, n in files.keys() - clips], "CCD's lists")
        origins, split_note = frozenset({"CCD", "BDD100K"}), _overlap(records) if official else seeded
        return Catalog(records, "ccd", origins, [CONFOUNDED, *unused], split_note=split_note)
