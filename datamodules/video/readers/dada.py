"""DADA-2000, in its three releases.

| Release | Known by | Labels from |
|---|---|---|
| 61 types; MM-AU's DADA-DATA | the sheet, without split lists | the sheet's row of the same id |
| 54 types | `*_file.json`, `rgb_videos/` or `images_T_ID.avi` | the row that the frame counts point to |
| DRIVE's DADA-2000-small | `training/training.txt` | its window lists |
"""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from datamodules.errors import UserError
from datamodules.files import read_text
from datamodules.video.lotvs.folders import NEW_DADA, OLD_DADA, Download, Files, VideoId
from datamodules.video.lotvs.join import align, count_frames, mismatches
from datamodules.video.lotvs.lists import DADA_FPS, PHASES, join_phases, listed_records
from datamodules.video.lotvs.sheet import Annotation, read_sheet
from datamodules.video.records import Catalog, Split, VideoRecord
from datamodules.video.source import VideoSource

ORIGINS = frozenset({"DADA-2000"})
NO_SHEET = "no accident times: give MM-AU's dada_text_annotations.xlsx as --data.sheet"
NO_ROW = "no sheet row is sure to be this video, by its id and its frame count"


def _read_split(path: Path) -> list[VideoId]:
    try:
        return [VideoId.parse(str(type_), str(number)) for (type_, number), _ in json.loads(read_text(path))]
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{path}: not a JSON list of [[type, id], number] entries.") from error


@dataclass
class Dada(VideoSource):
    """DADA-2000.

    Args:
        sheet: MM-AU's dada_text_annotations.xlsx, where it is not inside the dataset's folder.
    """

    sheet: Path | None = None

    def read(self, seed: int) -> Catalog:
        download, fps = Download(self.folder), self.fps or DADA_FPS
        lists = {split: path for phase, split in PHASES.items() if (path := download.file(rf"{phase}/{phase}\.txt"))}
        if lists:
            phases = [listed_records(path, split, download.videos(path.parent), fps) for split, path in lists.items()]
            records, notes = join_phases(phases)
            return Catalog(records, OLD_DADA, ORIGINS, ["DRIVE's window lists, on its cut videos.", *notes])

        files = download.videos(digits=3)
        sheet = self.sheet.expanduser() if self.sheet else download.file(r"dada[^/]*\.xlsx?")
        rows = read_sheet(sheet, 3) if sheet else {}
        splits = {split: path for split in PHASES.values() if (path := download.file(rf"{split}_file\.json"))}
        new = next((video for video in files if video.only_in_new_numbering), None)
        if splits and new:
            raise UserError(
                f"{self.folder}: the *_file.json lists number videos in 54 types, but {new} exists only in the "
                "61-type release, where the same id is another video. Remove the lists to use that release."
            )
        if not new and (splits or any(f.video and f.video.name != "images" for f in files.values())):
            return self._old(files, rows, splits, fps)
        if not rows:
            raise UserError(
                f"{self.folder}: " + (NO_SHEET if files else "holds no DADA-2000 layout. See docs/datasets.md") + "."
            )
        return self._new(files, rows, fps)

    def _new(self, files: dict[VideoId, Files], rows: dict[VideoId, Annotation], fps: float) -> Catalog:
        problems = mismatches(count_frames(files), {video: row.frames for video, row in rows.items()})
        records = [
            replace(
                row.record(video, files.get(video, Files()), self.folder / str(video), fps), problem=problems.get(video)
            )
            for video, row in sorted(rows.items())
        ]
        notes = ["The 61-type release has no official split, so the split is seeded, by video."]
        return Catalog(records, NEW_DADA, ORIGINS, notes + _unlisted(files.keys() - rows.keys(), "sheet"))

    def _old(
        self, files: dict[VideoId, Files], rows: dict[VideoId, Annotation], splits: dict[Split, Path], fps: float
    ) -> Catalog:
        counts = count_frames(files)
        row_of = align(counts, {video: row.frames for video, row in rows.items()})

        def record(video: VideoId, split: Split | None) -> VideoRecord:
            found, absent = files.get(video, Files()), self.folder / str(video)
            if video in row_of:
                return replace(rows[row_of[video]].record(video, found, absent, fps), split=split)
            problem = (
                "absent"
                if not found.video
                else "cannot be opened"
                if video not in counts
                else NO_ROW
                if rows
                else NO_SHEET
            )
            return VideoRecord(str(video), found.video or absent, str(video), split=split, fps=fps, problem=problem)

        listed: dict[Split | None, list[VideoId]] = {split: _read_split(path) for split, path in splits.items()}
        listed = listed or {None: list(files)}
        records, notes = join_phases(
            [{video: record(video, split) for video in videos} for split, videos in listed.items()]
        )
        moved = sum(video != row for video, row in row_of.items())
        notes.append(
            f"54-type numbering: {len(row_of)} videos joined to the sheet by length, {moved} under another id."
        )
        return Catalog(
            records, OLD_DADA, ORIGINS, notes + _unlisted(set(files).difference(*listed.values()), "split lists")
        )


def _unlisted(videos: set[VideoId], annotation: str) -> list[str]:
    return (
        [f"{len(videos)} videos, such as {min(videos)}, are not in the {annotation} and are not used."]
        if videos
        else []
    )
