"""What `roadrisk data` says of frames with 3D labels."""

from collections import Counter
from typing import Any

from roadrisk.alerts.data.records import Frames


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
