"""What the readers of published datasets share: how to obtain one, and finding the parts of a download."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, ClassVar

from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.source import VideoSource

FILM_SUFFIXES = (".mp4", ".avi", ".mkv", ".mov", ".webm", ".m4v")
MAX_DEPTH = 3


def entries(folder: Path, pattern: str = "*") -> list[Path]:
    """What a folder holds under such a name in any letter case, but for hidden files and a Mac's leftovers."""
    names = os.listdir(folder) if folder.is_dir() and os.access(folder, os.R_OK) else []  # noqa: PTH208
    shown = (name for name in names if not name.startswith((".", "__MACOSX")))
    return [folder / name for name in sorted(shown) if fnmatch(name.lower(), pattern.lower())]


def inside(folder: Path, name: str) -> Path:
    """`folder / name`, in the letter case that it has on disk."""
    return next(iter(entries(folder, name)), folder / name)


def clips_in(folder: Path) -> dict[str, Path]:
    """The video files and folders of frames, by their names without a suffix. A file comes before its own frames."""
    found = entries(folder)
    frames = {path.name: path / "images" if (path / "images").is_dir() else path for path in found if path.is_dir()}
    return frames | {path.stem: path for path in found if path.suffix.lower() in FILM_SUFFIXES}


def numbered_clips(folder: Path) -> dict[int, Path]:
    return {int(name): path for name, path in clips_in(folder).items() if name.isdecimal()}


def not_listed(names: Collection[Any], annotation: str) -> list[str]:
    """A note on the videos that are there, but have no annotation."""
    return [f"{len(names)} videos, such as {min(names)}, are not in {annotation} and are not used."] if names else []


@dataclass
class PublicSource(VideoSource):
    """A dataset that the user downloads from its authors."""

    OBTAIN: ClassVar[str]

    @property
    def folder(self) -> Path:
        try:
            return super().folder
        except UserError as error:
            raise UserError(f"{error}\n{self.OBTAIN}") from error

    def lacks(self, what: str) -> UserError:
        return UserError(f"{self.folder}: holds no {what}.\n{self.OBTAIN}")

    def find(self, *names: str, inner: Collection[str] = (), holding: Collection[str] = ()) -> Path | None:
        """The topmost path of such a name under the root, or beside it if the root is one of the `inner` folders.

        With `holding`, it must be a folder with one of those in it.
        """
        for level in self._levels(self.folder.name.lower() in inner):
            found = [path for folder in level for name in names for path in entries(folder, name)]
            found = [path for path in found if not holding or any(entries(path, name) for name in holding)]
            if other := next((path for path in found if path.parent != found[0].parent), None):
                raise UserError(f"Both {found[0]} and {other} are there. Give the folder of one download.")
            if found:
                return found[0]
        return None

    def _levels(self, with_parent: bool) -> Iterator[list[Path]]:
        yield (level := [self.folder])
        if with_parent:
            yield [self.folder.parent]
        for _ in range(MAX_DEPTH):
            # Folders of frames hold no annotations, and millions of files.
            held = (path for folder in level for path in entries(folder))
            level = [path for path in held if not path.name.isdecimal() and path.name != "images" and path.is_dir()]
            yield level
