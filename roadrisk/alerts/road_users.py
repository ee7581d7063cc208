"""The road users in a frame, and the one that an alert is about."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import cv2
import numpy as np
import torch

from roadrisk.alerts.boxes import picture_in, tidy
from roadrisk.alerts.data.records import Box, Camera, Side, side_of
from roadrisk.alerts.depth import Depth
from roadrisk.alerts.detection import Detector
from roadrisk.alerts.geometry import locate
from roadrisk.alerts.options import GeoOptions
from roadrisk.alerts.segmentation import Segmenter, box_mask, outline
from roadrisk.alerts.sentences import Facts

MOST_USERS = 32  # The tallest boxes are kept, which bounds an event's time.
MAP_BLUR = 0.025  # As a share of the frame. A risk map is coarse, and may peak just beside its object.
ABOVE_EVEN = 1.05
NEAREST_PERCENTILE = 20  # Not the minimum, since a mask takes in some of what stands in front.
PATH_M = 1.5  # A centre this near to the camera's axis is in the car's way.
ASIDE = 5  # A metre beside the path counts as this many ahead.


@dataclass
class RoadUser:
    """`distance_m` is how far ahead of the camera its centre is, `nearest_m` its nearest part."""

    kind: str
    score: float
    box: Box
    distance_m: float
    nearest_m: float
    lateral_m: float
    mask: np.ndarray = field(repr=False, compare=False)

    @property
    def side(self) -> Side:
        return side_of(self.lateral_m)

    @property
    def facts(self) -> Facts:
        return Facts(self.kind, self.distance_m, self.side)

    def at_depths(self, depths: np.ndarray) -> "RoadUser":
        """Moved along its line of sight to its pixels' depths. These are of its surface, not of its centre."""
        depths = depths[np.isfinite(depths) & (depths > 0)]
        if not len(depths):
            return self
        nearest = float(np.percentile(depths, NEAREST_PERCENTILE))
        distance = nearest + self.distance_m - self.nearest_m
        return replace(
            self, distance_m=distance, nearest_m=nearest, lateral_m=self.lateral_m * distance / self.distance_m
        )

    def plain(self) -> dict[str, Any]:
        return {
            "object": self.kind,
            "distance_m": float(self.facts.metres),
            "side": self.side,
            "nearest_m": min(round(self.nearest_m, 1), float(self.facts.metres)),
            "lateral_m": round(self.lateral_m, 2),
            "score": round(self.score, 3),
            "box": [round(edge) for edge in self.box],
            "outline": outline(self.mask),
        }


class Finder:
    """Detects, segments and places. `flags` is where messages say that the options came from."""

    def __init__(self, options: GeoOptions, device: torch.device, flags: str = "--geo") -> None:
        self.detector = Detector(f"{flags}.detector", options.detector, options.min_score, device)
        self.segmenter = Segmenter(options.segmenter, options.segmenter_px, device) if options.segmenter else None
        self.depth = Depth(f"{flags}.depth", options.depth, device) if options.depth else None

    def find(self, frame: np.ndarray, camera: Camera) -> list[RoadUser]:
        """From the detector and the camera's geometry alone. Each mask is a box."""
        detections, view = tidy(self.detector(frame), picture_in(frame))
        detections = sorted(detections, key=lambda found: found.box[1] - found.box[3])[:MOST_USERS]
        return [
            RoadUser(found.kind, found.score, found.box, **asdict(place), mask=box_mask(found.box, frame.shape))
            for found, place in zip(detections, locate(detections, camera, view), strict=True)
        ]

    def refine(self, frame: np.ndarray, users: list[RoadUser]) -> list[RoadUser]:
        """With the segmenter's masks and the depth model's distances, nearest first."""
        if users and self.segmenter:
            masks = self.segmenter(frame, [user.box for user in users])
            users = [replace(user, mask=mask) for user, mask in zip(users, masks, strict=True)]
        if users and self.depth:
            depths = self.depth(frame)
            users = [user.at_depths(depths[user.mask]) for user in users]
        return sorted(users, key=lambda user: user.distance_m)


def under_map(users: Sequence[RoadUser], risk_map: np.ndarray | None) -> list[RoadUser]:
    """The users that hold more risk than an even map would give them. The first is the most like the map.

    The sum of risk under a mask would favour large vehicles, and its mean distant ones. Their cosine does neither.
    """
    if risk_map is None:
        return []
    risk = cv2.GaussianBlur(risk_map.astype(np.float32), (0, 0), MAP_BLUR * len(risk_map))
    matches = []
    for user in users:
        cover = cv2.resize(user.mask.astype(np.float32), risk.shape[::-1], interpolation=cv2.INTER_AREA)
        held, area = float((cover * risk).sum()), float(cover.sum())
        if held > ABOVE_EVEN * area * risk.mean():
            matches.append((user.score * held / area**0.5, user))
    return [user for _, user in sorted(matches, key=lambda match: -match[0])]


def by_path(users: Sequence[RoadUser]) -> list[RoadUser]:
    """The first is the nearest to the car's path. A doubtful detection counts as farther."""
    return sorted(users, key=lambda user: (user.distance_m + ASIDE * max(abs(user.lateral_m) - PATH_M, 0)) / user.score)
