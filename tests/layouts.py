"""Generated videos in each official layout of CAP-DATA and DADA-2000. Each turns white on its accident frame."""

import json

import numpy as np
import polars as pl
import xlsxwriter
from scipy.io import savemat

from tests.footage import SIDE, marked, save

# type/id, frames, the accident's frame counted from 0. Every length is another, as the join needs.
CLIPS = [
    (f"{kind}/{number:03d}", 200 + 7 * i, 168 + 6 * (i % 3))
    for i, (kind, number) in enumerate((k, n) for k in (1, 5) for n in (2, 3, 4))
]
PHASE = ["training"] * 4 + ["testing"] * 2
TEXT = "a car is ahead"
DADA_ORDER = ["abnormal start frame", "accident frame", "abnormal end frame"]
CAP_ORDER = ["abnormal start frame", "abnormal end frame", "accident frame"]


def gaze(count):
    maps = np.zeros((count, SIDE, SIDE), np.uint8)
    maps[:, 4:12, 20:28] = 255
    return maps


def write_sheet(path, clips, order):
    """As MM-AU's: a list of sentences first, and frames counted from 1."""
    rows = []
    for name, frames, accident in clips:
        times = {
            "abnormal start frame": accident - 29,
            "accident frame": accident + 1,
            "abnormal end frame": accident + 20,
        }
        kind, number = name.split("/")
        rows.append(
            {"video": number, "type": int(kind), "whether an accident occurred (1/0)": 1}
            | {key: times[key] for key in order}
            | {"total frames": frames, "texts": "[CLS]a car\xa0is ahead[SEP]  "}
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with xlsxwriter.Workbook(path) as book:
        pl.DataFrame({"texts": [TEXT]}).write_excel(book, "text")
        pl.DataFrame(rows).write_excel(book, "Sheet1")


def write_lists(root, phases, text):
    for phase in set(phases):
        lines = []
        for (name, _, toa), its_phase in zip(CLIPS, phases, strict=True):
            if its_phase == phase:
                lines += [f"{name} 1 {toa - 149 + late} {toa + late} {toa}{text}" for late in (3, 11, 11)]
                lines.append(f"{name} 0 1 150 151{text}")
        (root / phase).mkdir(parents=True, exist_ok=True)
        (root / phase / f"{phase}.txt").write_bytes("\r\n".join(lines).encode())


def mini(root):
    write_lists(root, PHASE, ",a car\xa0is ahead   ")
    for seed, ((name, count, toa), phase) in enumerate(zip(CLIPS, PHASE, strict=True)):
        names = name[-3:] + "_frame_{}.jpg"
        save(root / phase / "rgb_videos" / name, marked(count, toa, seed), names=names, first=0)
        if phase == "training":
            save(root / phase / "focus_videos" / name, gaze(count), names=names, first=0)
    return {"dataset": "cap", "root": root}


def mini_with_dada(root):
    write_lists(root / "mini", PHASE, f",{TEXT}")
    return {"dataset": "cap", "root": root / "mini", "dada": dada_54_videos(root / "dada")["root"]}


def cap_data(root):
    clips = [(f"{name[0]}/{9100 + i:06d}", count, accident) for i, (name, count, accident) in enumerate(CLIPS)]
    write_sheet(root / "CAP-DATA/cap_text_annotations.xlsx", clips, CAP_ORDER)
    for seed, (name, count, accident) in enumerate(clips):
        save(root / "CAP-DATA/1-10" / name / "images", marked(count, accident, seed), names="{:06d}.jpg")
    return {"dataset": "cap", "root": root}


def dada_61(root):
    write_sheet(root / "dada_text_annotations.xlsx", CLIPS, DADA_ORDER)
    for seed, (name, count, accident) in enumerate(CLIPS):
        folder = root / "Origin/DADA2000" / name
        save(folder / "images", marked(count, accident, seed))
        save(folder / "maps", gaze(count))
        (folder / "fixation/maps").mkdir(parents=True)
        points = np.zeros((66, 158), np.uint8)
        points[16, 118] = 1
        for frame in range(1, count + 1):
            savemat(folder / f"fixation/maps/{frame:04d}.mat", {"I": points})
    return {"dataset": "dada", "root": root}


def _old_annotations(root):
    """The sheet has type 5's videos one number lower, so its row of the same id is another video."""
    clips = [(f"5/{int(name[2:]) - 1:03d}" if name[0] == "5" else name, *rest) for name, *rest in CLIPS]
    write_sheet(root.parent / "sheet.xlsx", clips, DADA_ORDER)
    for split, some in (("train", CLIPS[:3]), ("val", CLIPS[3:5]), ("test", CLIPS[4:])):
        (root / f"{split}_file.json").write_text(json.dumps([[name.split("/"), "001"] for name, *_ in some]))
    return {"dataset": "dada", "root": root, "sheet": root.parent / "sheet.xlsx"}


def dada_54_videos(root):
    for seed, (name, count, accident) in enumerate(CLIPS):
        save(root / f"videos/images_{name.replace('/', '_')}.avi", marked(count, accident, seed))
        save(root / f"maps/maps_{name.replace('/', '_')}.avi", gaze(count))
    return _old_annotations(root)


def dada_54_frames(root):
    for seed, (name, count, accident) in enumerate(CLIPS):
        save(root / "DADA_dataset" / name / "images", marked(count, accident, seed))
    return _old_annotations(root)


def dada_small(root):
    phases = ["training"] * 3 + ["validation"] + ["testing"] * 2
    write_lists(root, phases, "")
    for seed, ((name, count, toa), phase) in enumerate(zip(CLIPS, phases, strict=True)):
        save(root / phase / f"rgb_videos/{name}.avi", marked(count, toa, seed))
        save(root / phase / f"salmap_videos/{name}.avi", gaze(count))
        (root / phase / "coordinate" / name[0]).mkdir(parents=True, exist_ok=True)
        (root / phase / f"coordinate/{name}_coordinate.txt").write_text("0,0\n" * toa + "592,82\n" * (count - toa))
    return {"dataset": "dada", "root": root}


LAYOUTS = [mini, mini_with_dada, cap_data, dada_61, dada_54_videos, dada_54_frames, dada_small]
