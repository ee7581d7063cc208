"""The base of every dataset of frames with 3D labels, and what `roadrisk data` says of one."""

from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from roadrisk.alerts.data.records import Frames
from roadrisk.core.errors import UserError, check_range
from roadrisk.datamodules.source import Source


@dataclass
class ObjectSource(Source):
    """Options of frames with 3D labels.

    Args:
        max_distance_m: Objects farther ahead are left out.
        batch_size: Alerts per optimiser step, over all devices.
    """

    task = "geo_context"
    PHOTOGRAPHS: ClassVar[bool] = True  # Whether a pretrained detector can be expected to find anything.

    max_distance_m: float = 40.0
    batch_size: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("--data.max_distance_m", self.max_distance_m, 1, 1000)
        check_range("--data.batch_size", self.batch_size, 1, 4096)

    @abstractmethod
    def read_all(self) -> Frames:
        """Turn the annotations into records, without opening any picture."""

    def read(self) -> Frames:
        """The frames that have an object in range, with those objects alone."""
        data = self.read_all()
        for frame in data.frames:
            frame.labels = [label for label in frame.labels if 0 < label.distance_m <= self.max_distance_m]
        if not (frames := [frame for frame in data.frames if frame.labels]):
            raise UserError(f"No frame has an object within --data.max_distance_m {self.max_distance_m:g}.")
        return replace(data, frames=frames)


def summarise(data: Frames) -> dict[str, Any]:
    kinds = Counter(label.kind for frame in data.frames for label in frame.labels)
    return {
        "frames": len(data.frames),
        "groups": len({frame.group for frame in data.frames}),
        "objects": dict(kinds.most_common()),
        "skipped": data.skipped,
        "notes": data.notes,
    }


def describe(summary: dict[str, Any]) -> str:
    objects = ", ".join(f"{count:,} {kind}" for kind, count in summary["objects"].items())
    first = f"{summary['frames']:,} frames in {summary['groups']:,} groups have objects in range: {objects}."
    return "\n".join([first, *summary["notes"], *(f"Left out: {cause}" for cause in summary["skipped"].values())])
