"""Cameras, frames and labels. Metres from the camera: x to the right, z ahead."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

Box = tuple[float, float, float, float]  # Left, top, right and bottom, in pixels.
Side = Literal["left", "ahead", "right"]

STRAIGHT_AHEAD_M = 1.0
OTHER = "other"  # A labelled object that is no kind of road user.


def side_of(lateral_m: float) -> Side:
    return "ahead" if abs(lateral_m) <= STRAIGHT_AHEAD_M else "left" if lateral_m < 0 else "right"


@dataclass(frozen=True)
class Camera:
    """A pinhole camera that looks along the road. Its principal point is (centre_x, centre_y)."""

    focal_px: float
    centre_x: float
    centre_y: float
    height_m: float


@dataclass(frozen=True)
class Label:
    """An object, and where its centre is."""

    kind: str
    box: Box
    distance_m: float
    lateral_m: float


@dataclass
class Frame:
    name: str
    group: str  # Frames that may show the same scene.
    fingerprint: str  # The same for this frame in any copy of the dataset.
    camera: Camera
    labels: list[Label]
    load: Callable[[], np.ndarray]  # RGB, uint8.


@dataclass
class Frames:
    frames: list[Frame]
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)


@dataclass
class Example:
    """A label, and its frame."""

    frame: Frame
    number: int

    @property
    def label(self) -> Label:
        return self.frame.labels[self.number]

    def row(self) -> dict[str, object]:
        """Its columns in the predictions table."""
        frame, label = self.frame, self.label
        place = {"distance_m": label.distance_m, "lateral_m": label.lateral_m, "side": side_of(label.lateral_m)}
        return {"frame": frame.name, "number": self.number, "group": frame.group, "object": label.kind} | place
