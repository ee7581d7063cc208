"""KITTI's 3D object benchmark, and any data in its format."""

import hashlib
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from roadrisk.alerts.data.records import OTHER, Camera, Frame, Frames, Label
from roadrisk.alerts.data.source import ObjectSource
from roadrisk.core.console import with_progress
from roadrisk.core.errors import UserError, check_range, suggest
from roadrisk.core.files import read_text

KINDS = {kind: kind for kind in ("car", "truck", "pedestrian", "cyclist", "tram")}
KINDS |= {"van": "car", "person_sitting": "pedestrian", "person": "pedestrian", "misc": OTHER}
# KITTI has none of these, but other data in its format has.
KINDS |= {kind: kind for kind in ("bus", "motorcyclist", "motorcycle", "bicycle")}
LABEL_NUMBERS = 14
MAX_FILE_MB = 1
PICTURES = (".png", ".jpg", ".jpeg")
BY_CALIBRATION = (
    "Frames are grouped by calibration, that is by recording day. "
    "With the development kit's mapping/ folder in --data.root, they are grouped by drive."
)


def _numbers(where: str, words: list[str], count: int) -> list[float]:
    try:
        values = [float(word) for word in words[:count]]
    except ValueError:
        values = []
    if len(values) < count or not all(map(math.isfinite, values)):
        raise UserError(f"{where}: expected a name and {count} numbers, with spaces between and decimal points.")
    return values


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def _projection(path: Path) -> list[float]:
    """P2, by rows. It takes the labels' coordinates to the pixels of image_2."""
    for line in read_text(path, MAX_FILE_MB).splitlines():
        name, _, rest = line.partition(":")
        if name.strip().upper() == "P2":
            matrix = _numbers(f"{path}, P2", rest.split(), 12)
            if matrix[0] > 0:
                return matrix
    raise UserError(f"{path}: has no line P2 with the camera's projection matrix.")


def _labels(path: Path) -> list[tuple[str, list[float]]]:
    rows = []
    for number, line in enumerate(read_text(path, MAX_FILE_MB).splitlines(), 1):
        name, *words = line.split() or ["DontCare"]
        if name.lower() != "dontcare":
            values = _numbers(f"{path}, line {number}", words, LABEL_NUMBERS)
            if name.lower() not in KINDS:
                raise UserError(f"{path}, line {number}: unknown type {name}. {suggest(name.lower(), KINDS)}")
            rows.append((KINDS[name.lower()], values))
    return rows


def _picture(path: Path) -> np.ndarray:
    try:
        with Image.open(path) as picture:
            return np.array(picture.convert("RGB"))
    except (OSError, Image.DecompressionBombError) as error:
        raise UserError(f"{path}: not a readable picture ({error}). Replace it, or remove its label.") from error


def _drives(folder: Path) -> dict[str, str] | None:
    """Each frame's drive. The n-th number of train_rand.txt is frame n's line of train_mapping.txt, from 1."""
    places = (top / kit / "mapping" for top in (folder, folder.parent) for kit in ("", "devkit", "devkit_object"))
    if (mapping := next((path for path in places if path.is_dir()), None)) is None:
        return None
    lines = read_text(mapping / "train_mapping.txt").splitlines()
    order = read_text(mapping / "train_rand.txt").replace(",", " ").split()
    try:
        drives = {number: line.split()[1] for number, line in enumerate(lines, 1) if line.strip()}
        return {f"{frame:06d}": drives[int(number)] for frame, number in enumerate(order)}
    except (ValueError, LookupError) as error:
        raise UserError(f"{mapping}: train_rand.txt must list lines of train_mapping.txt (day drive frame).") from error


@dataclass
class Kitti(ObjectSource):
    """KITTI's layout: image_2/, label_2/ and calib/, in the root or in its training/.

    Args:
        camera_height_m: The camera's height above the road. The default is that of KITTI's car.
    """

    camera_height_m: float = 1.65

    def read_all(self) -> Frames:
        check_range("--data.camera_height_m", self.camera_height_m, 0.2, 10)
        folder = self.folder / "training" if (self.folder / "training").is_dir() else self.folder
        if not (paths := sorted((folder / "label_2").glob("[!.]*.txt"))):
            raise UserError(f"{folder / 'label_2'}: no labels. KITTI has training/image_2, label_2 and calib.")
        pictures = {path.stem: path for path in (folder / "image_2").glob("*") if path.suffix.lower() in PICTURES}
        drives = _drives(folder)
        data = Frames([], [BY_CALIBRATION] if drives is None else [])
        for path in with_progress(paths, len(paths), "Reading labels"):
            try:
                if path.stem not in pictures:
                    raise UserError(f"{path}: has no picture in {folder / 'image_2'}.")
                if drives is not None and path.stem not in drives:
                    raise UserError(f"{path}: mapping/train_rand.txt has no entry for this frame.")
                data.frames.append(self._frame(path, pictures[path.stem], drives[path.stem] if drives else None))
            except UserError as error:
                if not self.skip_bad:
                    raise UserError(f"{error} To leave such frames out, add --data.skip_bad true.") from error
                data.skipped[path.stem] = str(error)
        return data

    def _frame(self, path: Path, picture: Path, drive: str | None) -> Frame:
        matrix, rows = _projection(path.parents[1] / "calib" / path.name), _labels(path)
        camera = Camera(matrix[0], matrix[2], matrix[6], self.camera_height_m)
        # Labels are measured from the reference camera, which is 6 cm beside this one.
        ahead = matrix[11]
        aside = (matrix[3] - camera.centre_x * ahead) / camera.focal_px
        labels = [Label(kind, (v[3], v[4], v[5], v[6]), v[12] + ahead, v[10] + aside) for kind, v in rows]
        group = drive or f"calibration {_digest(matrix)}"
        return Frame(path.stem, group, _digest((matrix, rows)), camera, labels, partial(_picture, picture))
