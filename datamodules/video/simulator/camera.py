"""A scene as the dashcam sees it, and where its driver looks."""

import cv2
import numpy as np

from roadrisk.datamodules.video.decoding import Image
from roadrisk.datamodules.video.records import GAZE_SIZE
from roadrisk.datamodules.video.simulator.scenes import LANE_M, LIGHTS, SIZES, Actor, Scene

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
