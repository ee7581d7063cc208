"""The .npz files that the field's code saves. Only numeric arrays are read, so nothing in a file is unpickled."""

import zipfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from roadrisk.analysis.score.tables import MAX_FRAMES
from roadrisk.core.errors import UserError


class Layout(NamedTuple):
    scores: str
    labels: str
    accidents: str
    in_seconds: bool = False


LAYOUTS = (
    Layout("pred", "label", "toas"),  # UString and its descendants: pred_res.npz
    Layout("pred", "label", "total_time"),  # Older code for DAD, with one accident frame for all clips.
    Layout("pred_scores", "gt_labels", "toas", in_seconds=True),  # DRIVE: results.npz
    Layout("all_pred", "all_labels", "all_toas"),  # CAP saves nothing. These are its variables.
    Layout("scores", "labels", "toa"),
)
SOURCES = "vids"  # DRIVE's: a clip's source video is its first two numbers.
RATES = "DAD and A3D have 20, CCD 10, CAP 30 and DRIVE 6"


def _array(path: Path, archive: zipfile.ZipFile, name: str) -> np.ndarray:
    if archive.getinfo(f"{name}.npy").file_size > 8 * MAX_FRAMES + 2**16:
        raise UserError(f"{path}: {name} is larger than the limit of {MAX_FRAMES:,} frames.")
    try:
        with archive.open(f"{name}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
        if array.dtype.kind not in "biuf":
            raise ValueError
    except (ValueError, MemoryError) as error:
        raise UserError(
            f"{path}: {name} is not an array of numbers. Pickled objects are never loaded: for clips of several "
            "lengths, fill their ends with NaN or save a table."
        ) from error
    if array.size > MAX_FRAMES:
        raise UserError(f"{path}: {name} is larger than the limit of {MAX_FRAMES:,} frames.")
    return array.astype(float)


def _load(path: Path) -> tuple[Layout, dict[str, np.ndarray]]:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
            for layout in LAYOUTS:
                if set(layout[:3]) <= set(names):
                    return layout, {n: _array(path, archive, n) for n in (*layout[:3], SOURCES) if n in names}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise UserError(f"{path}: damaged, or not a file that numpy.savez wrote.") from error
    known = "; ".join(", ".join(layout[:3]) for layout in LAYOUTS)
    raise UserError(f"{path}: holds {', '.join(names)[:200] or 'no arrays'}. It needs one of these sets: {known}.")


def _per_clip(path: Path, name: str, array: np.ndarray, clips: int) -> np.ndarray:
    if array.ndim and array.shape not in ((clips,), (clips, 1)):
        raise UserError(f"{path}: {name} has the shape {array.shape}, and needs a number for each of {clips} clips.")
    return np.broadcast_to(array.ravel(), clips)


def _scores(path: Path, name: str, scores: np.ndarray) -> np.ndarray:
    if scores.ndim != 2 or not scores.size:
        raise UserError(f"{path}: {name} has the shape {scores.shape}, and must be (clips, frames).")
    absent = np.isnan(scores)
    if len(gaps := np.flatnonzero(absent[:, 0] | (absent[:, :-1] & ~absent[:, 1:]).any(axis=1))):
        raise UserError(f"{path}: {name} has NaN in clip {gaps[0]}. Only a short clip's end may be filled with it.")
    if (low := np.nanmin(scores)) < 0 or np.nanmax(scores) > 1:
        raise UserError(
            f"{path}: {name} runs from {low:g} to {np.nanmax(scores):g}, and must be from 0 to 1: "
            "put logits through a sigmoid first."
        )
    return scores


def _accident_frames(path: Path, layout: Layout, arrays: dict[str, np.ndarray], fps: float) -> np.ndarray:
    """NaN for a clip that is labelled 0, whose time is a placeholder."""
    (clips, length), labels = arrays[layout.scores].shape, arrays[layout.labels]
    one_hot = labels.shape == (clips, 2) and (labels.sum(axis=1) == 1).all()
    labels = _per_clip(path, layout.labels, labels[:, 1] if one_hot else labels, clips)
    if not np.isin(labels, (0, 1)).all():
        raise UserError(f"{path}: {layout.labels} must be 1 for a clip with an accident, and 0 for one without.")
    given = _per_clip(path, layout.accidents, arrays[layout.accidents], clips)
    # Seconds in float32 lie a hair beside the frame that they were made from.
    frames = np.where(labels == 1, np.round(given * fps, 3) if layout.in_seconds else given, np.nan)
    if len(wrong := np.flatnonzero((labels == 1) & ~((frames >= 0) & (frames <= 2 * length)))):
        unit = f"seconds, at --fps {fps:g}" if layout.in_seconds else "frames"
        raise UserError(
            f"{path}: clip {wrong[0]} has an accident and {length} frames, but its {layout.accidents} is "
            f"{given[wrong[0]]:g}. With these names, that counts {unit}."
        )
    if not layout.in_seconds and (frames % 1 > 0).any():
        raise UserError(f"{path}: {layout.accidents} must count frames, and has fractions. Multiply seconds by --fps.")
    return frames


def read_arrays(path: Path, fps: float | None) -> tuple[pl.DataFrame, list[str]]:
    """The predictions table without thresholds, and notes."""
    layout, arrays = _load(path)
    if fps is None:
        raise UserError(f"{path}: does not say how many scores there are in a second. Give --fps: {RATES}.")
    scores = _scores(path, layout.scores, arrays[layout.scores])
    accident_s = _accident_frames(path, layout, arrays, fps) / fps
    names = groups = pl.Series([f"clip-{i:0{len(str(len(scores)))}d}" for i in range(len(scores))])
    notes = [f"Read {', '.join(layout[:3])} at {fps:g} fps. The arrays give no onsets."]
    if (sources := arrays.get(SOURCES, np.empty(0))).shape == (len(scores), 4):
        groups = pl.Series([f"{kind:g}/{number:g}" for kind, number in sources[:, :2]])
    else:
        notes.append("Each clip counts as a video of its own. If clips share a video, the intervals are too narrow.")
    clip, frame = np.nonzero(~np.isnan(scores))
    named = {"split": "test", "sample": names.gather(clip), "video": names.gather(clip), "group": groups.gather(clip)}
    numbers = {"time_s": frame / fps, "risk": scores[clip, frame], "accident_s": accident_s[clip], "onset_s": np.nan}
    return pl.DataFrame(named | numbers).fill_nan(None), notes
