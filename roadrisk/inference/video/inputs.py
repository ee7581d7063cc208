"""The videos that a path stands for."""

import os
from pathlib import Path

from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.decoding import IMAGE_SUFFIXES, RAW_SUFFIXES

CONTAINERS = ".mp4 .m4v .mov .avi .mkv .webm .ts .mts .m2ts .mpg .mpeg .wmv .asf .flv .3gp .ogv .dav"
VIDEO_SUFFIXES = (*CONTAINERS.split(), *RAW_SUFFIXES)
NAMES_SHOWN = 5
PROGRESS = ".predict-progress"  # The folder that marks results as unfinished.


def _readable(path: Path) -> str:
    return os.fsencode(path.as_posix()).decode(errors="backslashreplace")


def find_videos(path: Path) -> tuple[dict[str, Path], list[str]]:
    """Each video by its name, and notes on what else is there. A folder with images and no video is one video."""
    if not path.exists():
        raise UserError(f"{path}: no such file or folder.")
    if not path.is_dir():
        return {_readable(Path(path.name)): path}, []
    videos, others, visited = dict[str, Path](), list[str](), set()
    for place, folders, files in os.walk(path, onerror=lambda error: others.append(error.filename), followlinks=True):
        folder, names = Path(place), [name for name in files if not name.startswith(".")]
        # Earlier results hold copies of the videos.
        if folder.resolve() in visited or PROGRESS in folders or {"scores.csv", "alerts.jsonl"} <= set(names):
            folders.clear()
            continue
        visited.add(folder.resolve())
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        used = {name for name in names if name.lower().endswith(VIDEO_SUFFIXES)}
        videos |= {_readable((folder / name).relative_to(path)): folder / name for name in used}
        if not used and len(images := {name for name in names if name.lower().endswith(IMAGE_SUFFIXES)}) > 1:
            videos[_readable(folder.relative_to(path) if folder != path else Path(path.resolve().name))] = folder
            used = images
        others.extend(_readable((folder / name).relative_to(path)) for name in sorted(set(names) - used))
    listed = ", ".join(others[:NAMES_SHOWN]) + (" ..." if len(others) > NAMES_SHOWN else "")
    if not videos:
        raise UserError(f"{path}: holds no video and no folder of frames. Found: {listed or 'nothing'}.")
    return dict(sorted(videos.items())), [f"Not videos, and not read: {listed}"] if others else []
