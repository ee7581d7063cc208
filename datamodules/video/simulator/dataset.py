"""Writing scenes as a `videos` dataset, with the true positions beside it."""

import csv
import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from roadrisk.core.console import in_parallel
from roadrisk.core.files import atomic
from roadrisk.datamodules.video.decoding import Image
from roadrisk.datamodules.video.encoding import Encoder
from roadrisk.datamodules.video.simulator import camera
from roadrisk.datamodules.video.simulator.scenes import DURATION_S, make_scene

VERSION = 1
FPS = 10
TIMES = [frame / FPS for frame in range(round(DURATION_S * FPS))]
# With threads or its macroblock tree, x264 does not always give the same bytes.
REPEATABLE = {"preset": "veryfast", "crf": "20", "threads": "1", "x264-params": "mbtree=0:cpu-independent=1"}
MANIFEST = ["video", "collision_s", "text", "gaze", "outcome"]
OBJECTS = ["video", "time_s", "object", "kind", "collides", "x_m", "y_m", "z_m", "left", "top", "right", "bottom"]


def write_video(path: Path, images: Iterable[Image], fps: float) -> None:
    """Encode RGB or grey images as H.264."""
    with Encoder(path, fps, REPEATABLE) as encoder:
        for image in images:
            encoder.write(image)


def _write_scene(folder: Path, seed: int, index: int) -> tuple[list[object], list[list[object]]]:
    scene = make_scene(seed, index)
    video, gaze = f"videos/{index:05d}.mp4", f"gaze/{index:05d}.mp4"
    write_video(folder / video, (camera.render(scene, time_s) for time_s in TIMES), FPS)
    write_video(folder / gaze, (camera.gaze_map(scene, time_s) for time_s in TIMES), FPS)
    objects: list[list[object]] = []
    for time_s in TIMES:
        moment = camera.action_time(scene, time_s)
        for number, actor in enumerate(scene.actors):
            if box := camera.box_of(actor, moment):
                x, z = actor.position(moment)
                collides = int(number == 0 and scene.collision_s is not None)
                place = (round(value, 2) for value in (x, camera.CAMERA_HEIGHT_M, z, *box))
                objects.append([video, time_s, number, actor.kind, collides, *place])
    return [video, scene.collision_s, scene.sentence, gaze, scene.outcome], objects


def write_dataset(folder: Path, scenes: int, seed: int) -> None:
    """The manifest is written last, so a folder that has one is complete."""
    folder.mkdir(parents=True, exist_ok=True)
    lens = {"width": camera.WIDTH, "height": camera.HEIGHT, "focal_px": camera.FOCAL_PX}
    (folder / "camera.json").write_text(json.dumps(lens | {"height_m": camera.CAMERA_HEIGHT_M}))
    with (
        atomic(folder / "manifest.csv") as manifest_path,
        manifest_path.open("w", newline="") as manifest_file,
        (folder / "objects.csv").open("w", newline="") as objects_file,
    ):
        manifest, objects = csv.writer(manifest_file), csv.writer(objects_file)
        manifest.writerow(MANIFEST)
        objects.writerow(OBJECTS)
        for row, rows in in_parallel(partial(_write_scene, folder, seed), range(scenes), "Simulating scenes"):
            manifest.writerow(row)
            objects.writerows(rows)
