"""Finding videos, gaze maps and fixations in a download, however deep it was unpacked."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.records import Split

OLD_DADA, NEW_DADA = "dada-54-types", "dada-61-types"  # namespaces
PHASES: dict[str, Split] = {"training": "train", "validation": "val", "testing": "test"}
DADA_SHEET = r"dada[^/]*\.xlsx?"
MAX_DEPTH = 7
_FILM = r"\.(?:avi|mp4|mkv|mov)"
_ID = r"(?P<type>\d{1,2})/(?P<number>\d{3}|\d{6})"
_FLAT = r"_(?P<type>\d{1,2})_(?P<number>\d{3})" + _FILM
# The end of a path, and what it holds. Where a download has several for one purpose, the first wins.
PATTERNS = [
    (role, re.compile(f"(?:^|/){pattern}$", re.IGNORECASE))
    for role, pattern in [
        ("video", f"rgb_videos/{_ID}(?:{_FILM})?"),
        ("video", f"{_ID}/images"),
        ("video", f"images{_FLAT}"),
        ("gaze", f"salmap_videos/{_ID}(?:{_FILM})?"),
        ("gaze", f"focus_videos/{_ID}(?:{_FILM})?"),
        ("gaze", f"{_ID}/maps"),
        ("gaze", f"maps{_FLAT}"),
        ("fixations", f"{_ID}/fixation"),
        ("fixations", rf"coordinate/{_ID}_coordinate\.txt"),
    ]
]
# The number of videos of each accident type in DADA's first release, from its split lists.
_OLD_COUNTS = [27, 4, 7, 8, 79, 60, 6, 25, 10, 84, 120, 17, 4, 15, 1, 1, 1, 4, 1, 1, 1, 8, 1, 1, 1, 1, 7]
_OLD_COUNTS += [43, 35, 16, 8, 8, 13, 109, 5, 6, 1, 41, 24, 99, 8, 4, 7, 2, 2, 19, 24, 2, 9, 2, 10, 1, 1, 20]
OLD_NUMBERING = dict(enumerate(_OLD_COUNTS, start=1))


class VideoId(NamedTuple):
    type: int
    number: int
    digits: int = 3  # DADA's numbers have 3, and CAP-DATA's 6.

    @classmethod
    def parse(cls, type_: str, number: str) -> "VideoId":
        return cls(int(type_), int(number), 6 if len(number) > 3 else 3)

    def __str__(self) -> str:
        return f"{self.type}/{self.number:0{self.digits}d}"

    @property
    def only_in_new_numbering(self) -> bool:
        return self.digits == 3 and self.number > OLD_NUMBERING.get(self.type, 0)


@dataclass
class Files:
    video: Path | None = None
    gaze: Path | None = None
    fixations: Path | None = None


class Download:
    """One walk through a folder, which never enters a folder of frames."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.others: list[Path] = []
        matches: dict[tuple[int, VideoId], list[Path]] = {}
        for path, rank, video in self._walk(root, MAX_DEPTH):
            matches.setdefault((rank, video), []).append(path)
        self._matches = dict(sorted(matches.items()))

    def _walk(self, folder: Path, depth: int) -> Iterator[tuple[Path, int, VideoId]]:
        in_video = re.search(f"/{_ID}$", folder.as_posix())
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            path = Path(entry.path)
            if entry.name.startswith((".", "__MACOSX")):
                continue
            for rank, (_, pattern) in enumerate(PATTERNS):
                if match := pattern.search(path.as_posix()):
                    yield path, rank, VideoId.parse(match["type"], match["number"])
                    break
            else:
                if not entry.is_dir():
                    self.others.append(path)
                elif depth and not in_video and entry.name not in ("images", "seg", "semantic"):
                    yield from self._walk(path, depth - 1)

    def file(self, pattern: str) -> Path | None:
        """The topmost file whose path ends like that."""
        found = [path for path in self.others if re.search(f"/{pattern}$", path.as_posix(), re.IGNORECASE)]
        return min(found, key=lambda path: len(path.parts), default=None)

    def phases(self) -> dict[str, Path]:
        """The folders training, validation and testing that have their window list."""
        return {name: path.parent for name in PHASES if (path := self.file(rf"{name}/{name}\.txt"))}

    def new_numbering(self) -> bool | None:
        """Whether DADA's videos here are of the 61-type release. None where folders of frames could be of either."""
        videos = [(video, paths[0]) for (rank, video), paths in self._matches.items() if PATTERNS[rank][0] == "video"]
        if any(video.only_in_new_numbering for video, _ in videos):
            return True
        old = self.file(r"\w+_file\.json") or any(p.name != "images" for v, p in videos if v.digits == 3)
        return False if old else None

    def videos(self, within: Path | None = None, digits: int | None = None) -> dict[VideoId, Files]:
        found: dict[VideoId, Files] = {}
        for (rank, video), paths in self._matches.items():
            paths = [path for path in paths if path.is_relative_to(within or self.root)]
            if not paths or digits not in (None, video.digits):
                continue
            if len({path.resolve() for path in paths}) > 1:
                raise UserError(f"{video} is both {paths[0]} and {paths[1]}. Give the folder of one download.")
            role, files = PATTERNS[rank][0], found.setdefault(video, Files())
            if getattr(files, role) is None:
                inner = paths[0] / "maps"
                setattr(files, role, inner if role == "fixations" and inner.is_dir() else paths[0])
        return found
