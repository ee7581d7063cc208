"""A3D, the AnAn Accident Detection set, as its authors' scripts cut it: `frames/<clip>/images/000001.jpg`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from roadrisk.core.errors import UserError
from roadrisk.datamodules.pickles import read_plain
from roadrisk.datamodules.video.public import PublicSource, clips_in, inside, not_listed
from roadrisk.datamodules.video.records import Catalog, Event, VideoRecord

LABELS = "A3D_labels.pkl"
TRUE_FPS, CONVENTIONAL_FPS = 10.0, 20.0
MAX_FRAMES = 10_000
NAME = re.compile(r"[\w-]{1,64}")


def _clip(path: Path, name: Any, entry: Any) -> tuple[str, np.ndarray]:
    """A clip's YouTube video, and its label for each frame."""
    fields: Any = entry if isinstance(entry, dict) else {}
    video, target = fields.get("video_name"), fields.get("target")
    if not all(isinstance(text, str) and NAME.fullmatch(text) for text in (name, video)):
        raise UserError(f"{path}: {name!r:.80} is not a clip's name with a video_name. Is this A3D's file?")
    flat = isinstance(target, list | np.ndarray) and 0 < len(target) <= MAX_FRAMES
    if not (flat and all(isinstance(label, int | float | np.generic) and label in (0, 1) for label in target)):
        raise UserError(f"{path}: the target of {name} is not a 0 or 1 for each of up to {MAX_FRAMES} frames.")
    return video, np.asarray(target)


@dataclass
class A3d(PublicSource):
    """AnAn Accident Detection."""

    OBTAIN = (
        f"To obtain A3D (for research): https://github.com/MoonBlvd/tad-IROS2019 has datasets/{LABELS} and the "
        "videos' YouTube addresses. Run its A3D_download.py, video2frames.py -f 10 -o ROOT/images and A3D_split.py "
        f"--root_dir ROOT, which fills ROOT/frames/, and put {LABELS} into ROOT."
    )

    def read(self, seed: int) -> Catalog:
        if not (path := self.find(LABELS, inner=("frames",))):
            raise self.lacks(LABELS)
        if not isinstance(labels := read_plain(path), dict) or not labels:
            raise UserError(f"{path}: holds no clips by name. Is this A3D's file?")
        beside = inside(path.parent, "frames")
        folder = beside if beside.is_dir() else self.find("frames", inner=("datasets",)) or self.folder
        files, fps = clips_in(folder), self.fps or (CONVENTIONAL_FPS if self.conventional else TRUE_FPS)
        records = []
        for name, entry in labels.items():
            video, target = _clip(path, name, entry)
            events = (Event(int(target.argmax()) / fps),) if target.any() else ()
            found = files.get(name, beside / name / "images")
            records.append(VideoRecord(name, found, f"youtube-{video}", events, fps=fps, frames=len(target)))
        notes = ["A3D's accident time is the first frame labelled as anomalous, which may come before the collision."]
        if fps == CONVENTIONAL_FPS:
            notes.append(f"Times are at the {fps:g} fps that papers assume. The frames were taken at {TRUE_FPS:g}.")
        notes += not_listed([name for name in files.keys() - labels.keys() if re.search(r"_\d+$", name)], LABELS)
        split_note = "A3D has no official split, so a seeded one by YouTube video stands in."
        return Catalog(sorted(records, key=lambda r: r.name), "a3d", frozenset({"A3D"}), notes, split_note=split_note)
