"""From a detector's boxes to one box per road user."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from roadrisk.alerts.data.records import Box

VEHICLES = ("car", "truck", "bus", "tram")
RIDERS = {"bicycle": "cyclist", "motorcycle": "motorcyclist"}
SAME_IOU, PART_IOU = 0.7, 0.45
BLACK = 16
SMALLEST_PX = 3


@dataclass(frozen=True)
class Detection:
    kind: str
    score: float
    box: Box


def area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def overlap(a: Box, b: Box) -> float:
    return area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))


def iou(a: Box, b: Box) -> float:
    both = overlap(a, b)
    return both / (area(a) + area(b) - both) if both else 0.0


def picture_in(frame: np.ndarray) -> Box:
    """The frame without its black bars. Bars come in equal pairs, which tells them from the night."""
    ends = []
    for brightest in (frame.max(axis=0).max(axis=1), frame.reshape(len(frame), -1).max(axis=1)):
        lit = brightest > BLACK
        before, after = int(lit.argmax()), int(lit[::-1].argmax())
        bars = abs(before - after) <= 0.01 * len(lit) and before + after < 0.75 * len(lit)
        ends.append((before, len(lit) - after) if bars else (0, len(lit)))
    (left, right), (top, bottom) = ends
    return left, top, right, bottom


def _is_bonnet(found: Detection, view: Box) -> bool:
    """The camera's own car: a wide strip along the bottom, or a box around the windscreen."""
    width, height = view[2] - view[0], view[3] - view[1]
    wide, top, bottom = (found.box[2] - found.box[0]) / width, *((y - view[1]) / height for y in found.box[1::2])
    strip = wide > 0.6 and top > 0.6
    windscreen = wide > 0.95 and (found.kind == "car" or top > 0.5 or top < 0.05)
    return found.kind in VEHICLES and bottom > 0.93 and (strip or windscreen)


def _is_twin(a: Detection, b: Detection) -> bool:
    """The same road user again, or most of it."""
    alike = a.kind == b.kind or any({a.kind, b.kind} <= set(family) for family in (VEHICLES, RIDERS))
    inside = overlap(a.box, b.box) > 0.9 * min(area(a.box), area(b.box))
    return alike and iou(a.box, b.box) > (PART_IOU if inside else SAME_IOU)


def _rides(person: Box, cycle: Box) -> bool:
    """The person sits over the cycle, with feet between its top and the road."""
    middle, tall = (person[0] + person[2]) / 2, cycle[3] - cycle[1]
    over = cycle[0] <= middle <= cycle[2] and person[1] < cycle[1] + 0.1 * tall
    return over and cycle[1] + 0.1 * tall < person[3] < cycle[3] + 0.2 * tall and person[3] - person[1] > 0.6 * tall


def _is_occupant(person: Box, vehicle: Box) -> bool:
    return overlap(person, vehicle) > 0.95 * area(person) and person[3] < (vehicle[1] + vehicle[3]) / 2


def tidy(detections: Sequence[Detection], view: Box) -> tuple[list[Detection], Box]:
    """The road users, likeliest first, and the part of `view` that is above the bonnet."""
    kept: list[Detection] = []
    floor = view[3]
    for raw in sorted(detections, key=lambda found: -found.score):
        left, top, right, bottom = *map(max, raw.box[:2], view[:2]), *map(min, raw.box[2:], view[2:])
        found = Detection(raw.kind, raw.score, (left, top, right, bottom))
        if _is_bonnet(found, view):
            floor = min(floor, top) if top > view[1] + 0.6 * (view[3] - view[1]) else floor
        elif min(right - left, bottom - top) >= SMALLEST_PX and not any(_is_twin(found, other) for other in kept):
            kept.append(found)

    people = [found for found in kept if found.kind == "pedestrian"]
    users = []
    for found in kept:
        if found.kind in RIDERS and (riders := [person for person in people if _rides(person.box, found.box)]):
            rider = max(riders, key=lambda person: iou(person.box, found.box))
            # Whoever else sits on it is a passenger. Someone who stands on the road beside it stays a pedestrian.
            seat = found.box[3] - 0.15 * (found.box[3] - found.box[1])
            aboard = [person for person in riders if iou(person.box, rider.box) > 0.3 or person.box[3] < seat]
            people = [person for person in people if person not in aboard]
            lefts, tops, rights, bottoms = zip(found.box, *(person.box for person in aboard), strict=True)
            box = min(lefts), min(tops), max(rights), max(bottoms)
            users.append(Detection(RIDERS[found.kind], max(found.score, rider.score), box))
        elif found.kind != "pedestrian":
            users.append(found)
    vehicles = [found.box for found in users if found.kind in VEHICLES]
    users += [person for person in people if not any(_is_occupant(person.box, box) for box in vehicles)]
    return sorted(users, key=lambda found: -found.score), (*view[:3], floor)
