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

from roadrisk.core.errors import UserError
from roadrisk.core.files import read_text
from roadrisk.datamodules.video.lotvs import annotations
from roadrisk.datamodules.video.lotvs.annotations import DADA_FPS, Annotation, count_frames, join_phases, listed_records
from roadrisk.datamodules.video.lotvs.folders import DADA_SHEET, NEW_DADA, OLD_DADA, PHASES, Download, Files, VideoId
from roadrisk.datamodules.video.public import PublicSource, not_listed
from roadrisk.datamodules.video.records import Catalog, Split, VideoRecord

ORIGINS = frozenset({"DADA-2000"})
NO_SHEET = "no accident times: give MM-AU's dada_text_annotations.xlsx as --data.sheet"
NO_ROW = "no sheet row is sure to be this video, by its id and its frame count"


def _read_split(path: Path) -> list[VideoId]:
    try:
        return [VideoId.parse(str(type_), str(number)) for (type_, number), _ in json.loads(read_text(path))]
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{path}: not a JSON list of [[type, id], number] entries.") from error


@dataclass
class Dada(PublicSource):
    """DADA-2000.

    Args:
        sheet: MM-AU's dada_text_annotations.xlsx, where it is not inside the dataset's folder.
    """

    OBTAIN = (
        "To obtain DADA-2000 (for research): follow the links at https://github.com/JWFangit/LOTVS-DADA, and take "
        "the accident times from https://github.com/jeffreychou777/LOTVS-MM-AU. docs/datasets.md lists the releases."
    )
    OF_THE_FOLDER = (*PublicSource.OF_THE_FOLDER, "sheet")

    sheet: Path | None = None

    def read(self, seed: int) -> Catalog:
        download, fps = Download(self.folder), self.fps or DADA_FPS
        if folders := download.phases():
            phases = [listed_records(f / f"{n}.txt", PHASES[n], download.videos(f), fps) for n, f in folders.items()]
            records, notes = join_phases(phases)
            return Catalog(records, OLD_DADA, ORIGINS, ["DRIVE's window lists, on its cut videos.", *notes])

        files = download.videos(digits=3)
        sheet = self.sheet.expanduser() if self.sheet else download.file(DADA_SHEET)
        rows = annotations.read_sheet(sheet, 3) if sheet else {}
        splits = {split: path for split in PHASES.values() if (path := download.file(rf"{split}_file\.json"))}
        new, counts = download.new_numbering(), count_frames(files)
        if splits and new:
            raise UserError(
                f"{self.folder}: the *_file.json lists number videos in 54 types, but "
                f"{next(video for video in files if video.only_in_new_numbering)} exists only in the "
                "61-type release, where the same id is another video. Remove the lists to use that release."
            )
        totals = {video: row.frames for video, row in rows.items()}
        row_of = {} if new else annotations.align(counts, totals)
        if new is False or any(video != row for video, row in row_of.items()):
            return self._old(files, counts, rows, row_of, splits)
        if not rows:
            raise UserError(f"{self.folder}: {NO_SHEET}.") if files else self.lacks("DADA-2000 layout")
        problems, records = annotations.mismatches(counts, totals), []
        for video, row in sorted(rows.items()):
            record = row.record(video, files.get(video, Files()), self.folder / str(video), fps)
            records.append(replace(record, problem=problems.get(video)))
        notes = not_listed(files.keys() - rows.keys(), "the sheet")
        split_note = "The 61-type release has no official split, so the split is seeded, by video."
        return Catalog(records, NEW_DADA, ORIGINS, notes, split_note=split_note)

    def _old(
        self,
        files: dict[VideoId, Files],
        counts: dict[VideoId, int],
        rows: dict[VideoId, Annotation],
        row_of: dict[VideoId, VideoId],
        splits: dict[Split, Path],
    ) -> Catalog:
        fps, unjoined = self.fps or DADA_FPS, NO_ROW if rows else NO_SHEET

        def record(video: VideoId, split: Split | None) -> VideoRecord:
            found, absent = files.get(video, Files()), self.folder / str(video)
            if video in row_of:
                return replace(rows[row_of[video]].record(video, found, absent, fps), split=split)
            unusable = unjoined if video in counts else "corrupt, or with frames missing"
            problem = unusable if found.video else "absent"
            return VideoRecord(str(video), found.video or absent, str(video), split=split, fps=fps, problem=problem)

        listed: dict[Split | None, list[VideoId]] = {split: _read_split(path) for split, path in splits.items()}
        listed = listed or {None: list(files)}
        records, notes = join_phases([{v: record(v, split) for v in some} for split, some in listed.items()])
        moved = sum(video != row for video, row in row_of.items())
        notes += [f"54-type numbering: {len(row_of)} videos joined to the sheet by length, {moved} under another id."]
        if not splits:
            notes += ["LOTVS-DADA's *_file.json lists are not here, so the split is seeded and not the official one."]
        notes += not_listed(set(files).difference(*listed.values()), "the split lists")
        return Catalog(records, OLD_DADA, ORIGINS, notes)
