"""Seeded road scenes, seen through a pinhole camera, and written as a `videos` dataset with the true positions.

Places are metres from the camera: x to the right, y down, z ahead.
"""

import csv
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from roadrisk.core.console import in_parallel
from roadrisk.core.files import atomic
from roadrisk.datamodules.video.decoding import Image
from roadrisk.datamodules.video.encoding import Encoder
from roadrisk.datamodules.video.records import GAZE_SIZE

DURATION_S = 6.0
LANE_M = 3.5
BUMPER_M = 2.0  # How far ahead of the camera the car's front is.
HALF_WIDTH_M = 0.9
SIZES = {"car": (1.8, 1.5), "truck": (2.4, 3.0), "pedestrian": (0.6, 1.75)}  # width, height
LIGHTS = {"by day": 1.0, "under clouds": 0.8, "at dusk": 0.6}

Outcome = Literal["collision", "near miss", "quiet"]
Colour = tuple[float, float, float]
OUTCOMES: tuple[Outcome, ...] = ("collision", "near miss", "collision", "quiet")

WIDTH, HEIGHT = 320, 180
FOCAL_PX = 250.0
CAMERA_HEIGHT_M = 1.3
NEAR_M, FAR_M = 0.8, 150.0
SUBPIXEL_BITS = 3

DARK, GLASS, LAMP, SKIN = (25, 25, 28), (45, 60, 75), (230, 40, 30), (225, 180, 150)
# Rectangles as shares of an actor's box: left, top, right, bottom, and a colour (None: the actor's own).
_WHEELS = [(0.05, 0.8, 0.25, 1, DARK), (0.75, 0.8, 0.95, 1, DARK)]
_LAMPS = [(0.03, 0.6, 0.2, 0.68, LAMP), (0.8, 0.6, 0.97, 0.68, LAMP)]
PARTS: dict[str, list[tuple[float, float, float, float, tuple[int, int, int] | None]]] = {
    "car": [*_WHEELS, (0, 0.4, 1, 0.87, None), (0.1, 0, 0.9, 0.4, None), (0.16, 0.07, 0.84, 0.38, GLASS), *_LAMPS],
    "truck": [*_WHEELS, (0, 0, 1, 0.87, None), (0.49, 0.03, 0.51, 0.8, DARK), *_LAMPS],
    "pedestrian": [
        (0.15, 0.55, 0.45, 1, GLASS),
        (0.55, 0.55, 0.85, 1, GLASS),
        (0, 0.15, 1, 0.57, None),
        (0.3, 0, 0.7, 0.15, SKIN),
    ],
}

Box = tuple[float, float, float, float]

VERSION = 1
FPS = 10
TIMES = [frame / FPS for frame in range(round(DURATION_S * FPS))]
# With threads or its macroblock tree, x264 does not always give the same bytes.
REPEATABLE = {"preset": "veryfast", "crf": "20", "threads": "1", "x264-params": "mbtree=0:cpu-independent=1"}
MANIFEST = ["video", "collision_s", "text", "gaze", "outcome"]
OBJECTS = ["video", "time_s", "object", "kind", "collides", "x_m", "y_m", "z_m", "left", "top", "right", "bottom"]


@dataclass(frozen=True)
class Actor:
    """A road user at (x, z) at time `at_s`, moving at (vx, vz) relative to the camera."""

    kind: str
    colour: Colour
    x: float
    z: float
    vx: float
    vz: float
    at_s: float = 0.0

    def position(self, time_s: float) -> tuple[float, float]:
        return self.x + self.vx * (time_s - self.at_s), self.z + self.vz * (time_s - self.at_s)


@dataclass(frozen=True)
class Scene:
    outcome: Outcome
    actors: list[Actor]  # The first is the one that the driver watches, and that may be hit.
    speed: float
    light: str
    road_shade: float
    verge: Colour
    sentence: str
    collision_s: float | None


def _colour(rng: np.random.Generator) -> Colour:
    channels = rng.uniform(20, 235, 3)
    channels[rng.integers(3)] = rng.uniform(190, 255)
    return channels[0], channels[1], channels[2]


def make_scene(seed: int, index: int) -> Scene:
    """Scene `index` of a seed. The outcome moves the watched actor, and has no say in anything else."""
    rng = np.random.default_rng([seed, index])
    # Outcomes are balanced within each four scenes, in an order that the number does not give away.
    outcome = OUTCOMES[np.random.default_rng([seed, index // 4, 1]).permutation(4)[index % 4]]
    kind, light = str(rng.choice(list(SIZES), p=[0.5, 0.2, 0.3])), str(rng.choice(list(LIGHTS)))
    side, meet_s = rng.choice([-1.0, 1.0]), round(rng.uniform(1.6, DURATION_S - 0.2), 1)
    closing = rng.uniform(3.5, 6.0)
    drift = -side * (rng.uniform(0.6, 1.2) if kind == "pedestrian" else rng.uniform(0.0, 0.7))
    clear = HALF_WIDTH_M + SIZES[kind][0] / 2
    x, z, vx, vz = {
        "collision": (rng.uniform(-0.5, 0.5), BUMPER_M, drift, -closing),
        "near miss": (side * (clear + rng.uniform(0.9, 1.8)), BUMPER_M, drift / 3, -closing),
        "quiet": (side * rng.uniform(0, 4), rng.uniform(16, 30), drift / 3, -closing / 4),
    }[outcome]
    actors = [Actor(kind, _colour(rng), x, z, vx, vz, meet_s)]
    speed = closing if kind == "pedestrian" else closing + rng.uniform(0, 6)
    for _ in range(rng.integers(2, 6)):
        other = str(rng.choice(list(SIZES)))
        offset = rng.choice([-1, 1]) * rng.uniform(*((6.0, 8.0) if other == "pedestrian" else (4.2, 5.0)))
        passing = -speed if other == "pedestrian" else -rng.uniform(0, speed)
        actors.append(Actor(other, _colour(rng), offset, rng.uniform(12, 60), 0.0, passing))
    verge = (rng.uniform(60, 130), rng.uniform(100, 150), rng.uniform(50, 90))
    sentence = f"a {kind} is on the road ahead {light}"
    collision_s = meet_s if outcome == "collision" else None
    return Scene(outcome, actors, speed, light, rng.uniform(70, 115), verge, sentence, collision_s)


def project(x: float, y: float, z: float) -> tuple[float, float]:
    return WIDTH / 2 + FOCAL_PX * x / z, HEIGHT / 2 + FOCAL_PX * y / z


def action_time(scene: Scene, time_s: float) -> float:
    """Everything stops at a collision."""
    return min(time_s, scene.collision_s or time_s)


def box_of(actor: Actor, time_s: float) -> Box | None:
    """The actor's pixel box, or None when it is out of the picture."""
    (x, z), (width, height) = actor.position(time_s), SIZES[actor.kind]
    if z < NEAR_M:
        return None
    left, top = project(x - width / 2, CAMERA_HEIGHT_M - height, z)
    right, bottom = project(x + width / 2, CAMERA_HEIGHT_M, z)
    return (left, top, right, bottom) if right > 0 and left < WIDTH else None


def render(scene: Scene, time_s: float) -> Image:
    time_s, light = action_time(scene, time_s), LIGHTS[scene.light]
    image = np.empty((HEIGHT, WIDTH, 3), np.uint8)

    def fill(points: list[tuple[float, float]], colour: tuple[float, ...]) -> None:
        corners = np.round(np.array(points) * 2**SUBPIXEL_BITS).astype(np.int32)
        cv2.fillConvexPoly(image, corners, [c * light for c in colour], cv2.LINE_8, SUBPIXEL_BITS)

    def rectangle(left: float, top: float, right: float, bottom: float, colour: tuple[float, ...]) -> None:
        fill([(left, top), (right, top), (right, bottom), (left, bottom)], colour)

    def ground(left: float, right: float, near: float, far: float, colour: tuple[float, ...]) -> None:
        corners = ((left, near), (right, near), (right, far), (left, far))
        fill([project(x, CAMERA_HEIGHT_M, max(z, NEAR_M)) for x, z in corners], colour)

    rectangle(0, 0, WIDTH, HEIGHT / 2, (150, 190, 235))
    rectangle(0, HEIGHT / 2, WIDTH, HEIGHT, scene.verge)
    ground(-1.6 * LANE_M, 1.6 * LANE_M, NEAR_M, FAR_M, (scene.road_shade,) * 3)
    for near in np.arange(-(scene.speed * time_s % 9), 60, 9):
        for x in (-LANE_M / 2, LANE_M / 2):
            ground(x - 0.07, x + 0.07, near, near + 3, (235, 235, 235))
    for actor in sorted(scene.actors, key=lambda actor: -actor.position(time_s)[1]):
        if box := box_of(actor, time_s):
            left, top, width, height = box[0], box[1], box[2] - box[0], box[3] - box[1]
            for a, b, c, d, colour in PARTS[actor.kind]:
                corners = left + a * width, top + b * height, left + c * width, top + d * height
                rectangle(*corners, colour or actor.colour)
    return image


def gaze_map(scene: Scene, time_s: float) -> Image:
    """A blob on the watched actor, or on the road ahead once that has passed."""
    box = box_of(scene.actors[0], action_time(scene, time_s)) or (0, 0, WIDTH, HEIGHT)
    x = (max(box[0], 0) + min(box[2], WIDTH)) / 2 / WIDTH
    y = (max(box[1], 0) + min(box[3], HEIGHT)) / 2 / HEIGHT
    grid = (np.arange(GAZE_SIZE) + 0.5) / GAZE_SIZE
    return (255 * np.exp(-((grid - x) ** 2 + (grid[:, None] - y) ** 2) / (2 * 0.06**2))).astype(np.uint8)


def write_video(path: Path, images: Iterable[Image], fps: float) -> None:
    """Encode RGB or grey images as H.264."""
    with Encoder(path, fps, REPEATABLE) as encoder:
        for image in images:
            encoder.write(image)


def _write_scene(folder: Path, seed: int, index: int) -> tuple[list[object], list[list[object]]]:
    scene = make_scene(seed, index)
    video, gaze = f"videos/{index:05d}.mp4", f"gaze/{index:05d}.mp4"
    write_video(folder / video, (render(scene, time_s) for time_s in TIMES), FPS)
    write_video(folder / gaze, (gaze_map(scene, time_s) for time_s in TIMES), FPS)
    objects: list[list[object]] = []
    for time_s in TIMES:
        moment = action_time(scene, time_s)
        for number, actor in enumerate(scene.actors):
            if box := box_of(actor, moment):
                x, z = actor.position(moment)
                collides = int(number == 0 and scene.collision_s is not None)
                place = (round(value, 2) for value in (x, CAMERA_HEIGHT_M, z, *box))
                objects.append([video, time_s, number, actor.kind, collides, *place])
    return [video, scene.collision_s, scene.sentence, gaze, scene.outcome], objects


def write_dataset(folder: Path, scenes: int, seed: int) -> None:
    """The manifest is written last, so a folder that has one is complete."""
    folder.mkdir(parents=True, exist_ok=True)
    lens = {"width": WIDTH, "height": HEIGHT, "focal_px": FOCAL_PX}
    (folder / "camera.json").write_text(json.dumps(lens | {"height_m": CAMERA_HEIGHT_M}))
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
