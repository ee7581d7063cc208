"""Where a road user is, from its box.

A solid of typical size is tried at every distance and heading, and is moved sideways and down until it touches the
box's edges. Each try is weighed by how well its width and height fit, and by how near to the road it then stands.
An edge that the frame cuts off only says that the solid reaches that far. No number here was fitted to data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.special import logsumexp, softmax

from roadrisk.alerts.boxes import Detection
from roadrisk.alerts.data.records import Box, Camera
from roadrisk.core.arrays import Floats

# A solid is a stack of level rectangles: the height, width and length of each, as shares of the whole.
Solid = tuple[tuple[float, float, float], ...]
SALOON: Solid = ((0, 0.95, 0.65), (0.2, 1, 1), (0.6, 1, 0.95), (1, 0.7, 0.4))
BLOCK: Solid = ((0, 0.95, 0.7), (0.15, 1, 1), (0.6, 1, 1), (1, 0.9, 0.9))
PERSON: Solid = ((0, 0.6, 1), (0.5, 1, 0.6), (0.8, 1, 0.6), (1, 0.3, 0.4))
CYCLE: Solid = ((0, 0.2, 0.6), (0.2, 0.6, 1), (0.6, 1, 0.6), (1, 0.3, 0.15))

# Per kind, its builds: share of the kind, height, width and length in metres, and the solid.
BUILDS: dict[str, list[tuple[float, float, float, float, Solid]]] = {
    "pedestrian": [(0.93, 1.72, 0.6, 0.6, PERSON), (0.07, 1.3, 0.45, 0.45, PERSON)],
    "cyclist": [(1, 1.75, 0.6, 1.75, CYCLE)],
    "motorcyclist": [(1, 1.65, 0.8, 2.0, CYCLE)],
    "bicycle": [(1, 1.05, 0.55, 1.75, CYCLE)],
    "motorcycle": [(0.6, 1.15, 0.8, 2.0, CYCLE), (0.4, 1.65, 0.8, 2.0, CYCLE)],  # Its rider may have been missed.
    "car": [(0.85, 1.5, 1.75, 4.2, SALOON), (0.15, 1.9, 1.9, 4.8, BLOCK)],
    "truck": [(0.4, 2.0, 1.9, 5.0, BLOCK), (0.3, 2.7, 2.2, 6.5, BLOCK), (0.3, 3.6, 2.5, 10.0, BLOCK)],
    "bus": [(0.8, 3.2, 2.5, 12.0, BLOCK), (0.2, 2.6, 2.0, 6.5, BLOCK)],
    "tram": [(1, 3.5, 2.5, 20.0, BLOCK)],
}
HEADINGS = np.radians(np.arange(0, 180, 15))
HEADING_SHARES = np.array([0.5, 0.08, *[0.03] * 4, 0.1, *[0.03] * 4, 0.08])  # Most follow the road, or cross it.
DISTANCES = np.geomspace(0.5, 250, 200)
POINTS_PER_EDGE = 6

# Standard deviations.
HEIGHT_SPREAD, WIDTH_SPREAD = 0.07, 0.15  # Of a build's size, as shares.
EDGE_SPREAD = 0.003  # Of a box's edge, in radians.
ROAD_SPREAD_M, SLOPE_SPREAD = 0.15, 0.015  # Of the road's level, at the camera and per metre ahead.
PITCH_SPREAD = 0.07  # Of the horizon about the principal point, in radians.
PITCHES = np.linspace(-0.35, 0.35, 71)
CUT_OFF = 0.01  # Of the frame's longer side. A box that ends this near to an edge may go on beyond it.


@dataclass(frozen=True)
class Place:
    """Metres ahead of the camera to the centre and to the nearest part, and to the right of its axis to the centre."""

    distance_m: float
    nearest_m: float
    lateral_m: float


@dataclass
class _Tries:
    """Each array is (poses, distances)."""

    log_weight: Floats
    lateral: Floats
    nearest: Floats
    below_road: Floats
    road_spread: Floats

    def on_road(self, pitch: Floats | float = 0.0) -> Floats:
        """The log weights, for a horizon that is lower by `pitch`."""
        return self.log_weight + _log_fit(self.below_road - pitch * DISTANCES, self.road_spread)


def _log_fit(miss: Floats, spread: Floats) -> Floats:
    """Student's t with 4 degrees of freedom: its tails forgive a hidden edge or a hill."""
    return -2.5 * np.log1p((miss / spread) ** 2 / 4)


@cache
def _poses(kind: str) -> tuple[Floats, ...]:
    """Log prior (poses, 1), and the points' x, height and z about the centre (poses, 1, points)."""
    steps, ends = np.linspace(-0.5, 0.5, POINTS_PER_EDGE, endpoint=False), np.full(POINTS_PER_EDGE, 0.5)
    ring = np.concatenate([steps, ends, -steps, -ends]), np.concatenate([-ends, steps, ends, -steps])
    priors, points = [], []
    for share, height, width, length, solid in BUILDS[kind]:
        levels, widths, lengths = np.array(solid).T
        across, along = np.outer(widths * width, ring[0]).ravel(), np.outer(lengths * length, ring[1]).ravel()
        up = np.repeat(levels * height, len(ring[0]))
        for heading, likely in zip(HEADINGS, HEADING_SHARES, strict=True):
            cos, sin = np.cos(heading), np.sin(heading)
            priors.append([np.log(share * likely)])
            points.append([across * cos + along * sin, up, along * cos - across * sin])
    return np.array(priors), *np.array(points, np.float32).transpose(1, 0, 2)[:, :, None]


def _try(found: Detection, camera: Camera, view: Box) -> _Tries:
    prior, x, up, z = _poses(found.kind)
    centre = [camera.centre_x, camera.centre_y] * 2
    left, top, right, bottom = ((np.array(found.box) - centre) / camera.focal_px).tolist()
    cut_left, cut_top = np.array(found.box[:2]) < np.array(view[:2]) + CUT_OFF * max(view)
    cut_right, cut_bottom = np.array(found.box[2:]) > np.array(view[2:]) - CUT_OFF * max(view)
    z = z + DISTANCES[:, None].astype(np.float32)
    blur = EDGE_SPREAD * DISTANCES

    # Where the centre is if the solid touches the left edge, and if it touches the right one.
    by_left, by_right = (left * z - x).max(axis=2), (right * z - x).min(axis=2)
    lateral = (by_left + by_right) / 2 if cut_left == cut_right else by_right if cut_left else by_left
    too_narrow = by_right - by_left
    # A box that is narrower than the solid is common, since something may stand in front.
    hidden = np.inf if cut_left or cut_right else 2
    spread = np.hypot(WIDTH_SPREAD * np.ptp(x, axis=2), blur) * np.where(too_narrow < 0, hidden, 1)
    log_weight = prior + _log_fit(too_narrow, spread)
    if cut_top or cut_bottom:  # Its height then leaves a range of distances, and the far ones cover more road.
        log_weight += 2 * np.log(DISTANCES)

    # Likewise for its base, below the camera. Only the part inside the frame makes the top and bottom edges.
    x = x + lateral[..., None]
    seen = (z > 0) & (x >= left * z - 0.01 if cut_left else True) & (x <= right * z + 0.01 if cut_right else True)
    by_top = np.where(seen, top * z + up, -1e3).max(axis=2)
    by_bottom = np.where(seen, bottom * z + up, 1e3).min(axis=2)
    too_short, height_spread = by_bottom - by_top, np.hypot(HEIGHT_SPREAD * up.max(axis=2), blur)
    log_weight += _log_fit(np.maximum(too_short, 0) if cut_top or cut_bottom else too_short, height_spread)

    road_spread = np.hypot(ROAD_SPREAD_M, SLOPE_SPREAD * DISTANCES) + np.zeros_like(lateral)
    below_road = (by_top if cut_bottom else by_bottom) - camera.height_m
    if cut_bottom and cut_top:  # It fills the frame's height, so any level between the two would do.
        below_road = np.clip(camera.height_m, by_bottom, np.maximum(by_top, by_bottom)) - camera.height_m
    elif cut_bottom:
        road_spread = np.hypot(road_spread, height_spread)
    nearest = z.min(axis=2)
    # Nothing can be where the camera is.
    log_weight -= 20 * ((nearest < 0.5) & (x.min(axis=2) < 0.5) & (x.max(axis=2) > -0.5))
    return _Tries(log_weight, lateral, nearest, below_road, road_spread)


def _horizon(detections: Sequence[Detection], camera: Camera, view: Box) -> float:
    """The row that best puts all road users on one road. Dashcams are seldom level."""
    log_weight = -0.5 * (PITCHES / PITCH_SPREAD) ** 2
    for found in detections:
        log_weight += logsumexp(_try(found, camera, view).on_road(PITCHES[:, None, None]), axis=(1, 2))
    return camera.centre_y + camera.focal_px * float(softmax(log_weight) @ PITCHES)


def locate(detections: Sequence[Detection], camera: Camera, view: Box) -> list[Place]:
    """The place of each detection in a frame that shows the road only inside `view`."""
    level = replace(camera, centre_y=_horizon(detections, camera, view))
    places = []
    for found in detections:
        tries = _try(found, level, view)
        weights = softmax(tries.on_road())
        distance = float(np.exp(weights.sum(axis=0) @ np.log(DISTANCES)))
        # Averages over the tries that agree with that distance, so that the three numbers describe one place.
        weights = softmax(tries.on_road() - 0.5 * (np.log(DISTANCES / distance) / 0.03) ** 2)
        nearest = distance - float((weights * (DISTANCES - tries.nearest)).sum())
        places.append(Place(distance, max(nearest, 0), float((weights * tries.lateral).sum())))
    return places
