"""CAP-DATA: the MINI-Train-Test lists, or the full sheet with windows drawn as MINI's were."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.labels import NORMAL_BEFORE_S
from roadrisk.datamodules.video.lotvs import annotations
from roadrisk.datamodules.video.lotvs.annotations import DADA_FPS, Annotation, count_frames, join_phases, listed_records
from roadrisk.datamodules.video.lotvs.folders import DADA_SHEET, OLD_DADA, Download, Files, VideoId
from roadrisk.datamodules.video.public import PublicSource, not_listed
from roadrisk.datamodules.video.records import Catalog, ListedWindow, Split, VideoRecord

ORIGINS = frozenset({"A3D", "CCD", "DADA-2000", "DoTA"})
# The sheet gives no frame rates. These are RiskProp's, by the last video number of each source.
RATES = {6381: 10.0, 7887: 30.0, 9046: 20.0, 13000: 30.0, 999_999: 10.0}
WINDOW_S = 5.0
WINDOWS_PER_CLASS = 5
LONGEST_CUT = 450
TOO_LONG = (
    f"over {LONGEST_CUT} frames, so the list may count from a later start (DRIVE's cut); "
    "use DADA-2000-small, or --data.long_videos as_listed"
)


def draw_windows(
    record: VideoRecord, row: Annotation, fps: float, rng: np.random.Generator
) -> tuple[ListedWindow, ...]:
    """EAR's section 3.1: 5 s windows that end by the collision, positive if they hold the onset."""
    if row.collision is None:
        return record.windows
    length, onset, collision = round(WINDOW_S * fps), row.onset - 1, row.collision - 1

    def last_frames(low: int, high: int, count: int) -> list[int]:
        ends = np.arange(max(low, length - 1), high)
        return sorted(rng.choice(ends, min(count, len(ends)), replace=False).tolist())

    negative = last_frames(0, min(onset, collision - round(NORMAL_BEFORE_S * fps)), WINDOWS_PER_CLASS)
    positive = [*last_frames(onset, min(collision, onset + length), WINDOWS_PER_CLASS - 1), collision]
    return tuple(
        ListedWindow(max(0, last + 1 - length) / fps, (last + 1) / fps, event, record.text)
        for lasts, event in ((negative, None), (positive, record.events[0]))
        for last in lasts
    )


@dataclass
class Cap(PublicSource):
    """CAP-DATA.

    Args:
        dada: MINI: a DADA-2000 download in the 54-type numbering, for the videos and gaze that the root lacks.
        test_list: MINI: the list in testing/ to test on.
        long_videos: MINI: what to do with a video that is longer than any the lists were made from.
        whole_videos: The sheet: make each whole video a sample, and draw no windows.
    """

    OBTAIN = (
        "To obtain CAP-DATA or its MINI lists (for research): follow the links at "
        "https://github.com/JWFanggit/LOTVS-CAP. docs/datasets.md says which download holds what."
    )
    OF_THE_FOLDER = (*PublicSource.OF_THE_FOLDER, "dada", "test_list", "long_videos")

    dada: Path | None = None
    test_list: str = "testing.txt"
    long_videos: Literal["refuse", "as_listed"] = "refuse"
    whole_videos: bool = False

    def read(self, seed: int) -> Catalog:
        download = Download(self.folder)
        training, testing = download.file(r"training/training\.txt"), download.file(r"testing/[^/]*\.txt")
        if training or testing:
            lists: dict[Split, Path] = {"train": training} if training else {}
            return self._mini(download, lists | ({"test": testing.with_name(self.test_list)} if testing else {}))
        if sheet := download.file(r"cap[^/]*\.xlsx?"):
            return self._sheet(download, sheet, seed)
        raise UserError(
            f"{self.folder}: holds neither MINI's lists (training/training.txt, testing/testing.txt) nor "
            f"cap_text_annotations.xls.\n{self.OBTAIN}"
        )

    def _paired(self) -> dict[VideoId, Files]:
        if self.dada is None:
            return {}
        if not self.dada.expanduser().is_dir():
            raise UserError(f"--data.dada {self.dada}: no such folder.")
        download = Download(self.dada.expanduser().resolve())
        # DADA-2000-small has a few videos in both validation and testing. The later copy serves.
        folders = list(download.phases().values()) or [download.root]
        files = {video: found for folder in folders for video, found in download.videos(folder, 3).items()}
        if not files:
            raise UserError(f"--data.dada {self.dada}: holds no DADA-2000 videos.")
        new = download.new_numbering()
        if new or (new is None and download.file(DADA_SHEET)):
            raise UserError(
                f"--data.dada {self.dada}: this is the 61-type release, where MINI's ids mean other videos. "
                "Use the 54-type release, or DRIVE's DADA-2000-small."
            )
        return files

    def _mini(self, download: Download, lists: dict[Split, Path]) -> Catalog:
        paired, phases = self._paired(), []
        for split, path in lists.items():
            files = dict(paired)
            for video, own in download.videos(path.parent).items():
                files[video] = replace(paired.get(video, Files()), **{k: v for k, v in vars(own).items() if v})
            records = listed_records(path, split, files, self.fps or DADA_FPS)
            if strange := [video for video in records if video.digits != 3 or video.only_in_new_numbering]:
                advice = "For all of CAP-DATA, use its sheet."
                raise UserError(f"{path}: {strange[0]} is not one of MINI's videos. {advice}")
            if self.long_videos == "refuse":
                counts = count_frames({video: files[video] for video in records if video in files})
                records |= {v: replace(records[v], problem=TOO_LONG) for v, n in counts.items() if n > LONGEST_CUT}
            phases.append(records)
        joined, notes = join_phases(phases)
        notes.append("MINI's accident time lies near the start of the incident, about a second before the collision.")
        if self.long_videos == "as_listed":
            notes.append(f"Videos of over {LONGEST_CUT} frames are used as listed. The labels of some may be early.")
        return Catalog(joined, OLD_DADA, frozenset({"DADA-2000"}), notes)

    def _sheet(self, download: Download, sheet: Path, seed: int) -> Catalog:
        rows, files = annotations.read_sheet(sheet, 6), download.videos(digits=6)
        problems = annotations.mismatches(count_frames(files), {video: row.frames for video, row in rows.items()})
        records = []
        for video, row in sorted(rows.items()):
            fps = self.fps or next(rate for last, rate in RATES.items() if video.number <= last)
            record = row.record(video, files.get(video, Files()), sheet.parent / str(video), fps)
            if not self.whole_videos:
                rng = np.random.default_rng([seed, video.number])
                record = replace(record, windows=draw_windows(record, row, fps, rng))
            records.append(replace(record, problem=problems.get(video)))
        notes = [] if self.fps else ["The sheet gives no frame rate: 10, 20 or 30 is taken from the video's number."]
        notes += not_listed(files.keys() - rows.keys(), "the sheet")
        split_note = "CAP-DATA has no official split and names no source videos, so the split is seeded, by clip."
        return Catalog(records, "cap-data", ORIGINS, notes, split_note=split_note)
