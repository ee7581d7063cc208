"""What a dataset holds and lacks, from its annotations."""

from typing import Any

from roadrisk.datamodules.video.corpus import list_problems, some_of
from roadrisk.datamodules.video.partition import assign_splits
from roadrisk.datamodules.video.public import PublicSource
from roadrisk.datamodules.video.records import Catalog
from roadrisk.datamodules.video.source import VideoSource


def summarise(source: VideoSource, catalog: Catalog, seed: int) -> dict[str, Any]:
    """Counts of videos, and of samples by split. Listed splits are shown as listed, before validation is carved."""
    records = catalog.records
    drawn = assign_splits(records, source, seed)[0]
    splits = {name: {"videos": 0, "positive": 0, "negative": 0} for name in ("train", "val", "test")}
    for record in records:
        counts = splits[record.split or drawn[record.group]]
        counts["videos"] += 1
        if record.problem and not (record.events or record.windows):
            continue  # Its class is not known.
        for part in record.samples:
            counts["positive" if part.events else "negative"] += 1
    missing = [record.name for record in records if not record.path.exists()]
    return {
        "videos": len(records),
        "missing": len(missing),
        "groups": len({record.source_video or record.group for record in records}),
        "events": sum(len(record.events) for record in records),
        "with_text": sum(bool(record.text) for record in records),
        "with_gaze": sum(record.gaze is not None for record in records),
        "splits": {name: counts for name, counts in splits.items() if counts["videos"]},
        "simulated": catalog.simulated,
        "notes": catalog.notes,
        "obtain": source.OBTAIN if isinstance(source, PublicSource) else None,
        "missing_videos": missing,
        "refused": {record.name: record.problem for record in records if record.problem and record.path.exists()},
    }


def describe(summary: dict[str, Any]) -> str:
    lines = [
        "{videos} videos in {groups} groups, with {events} accidents; {with_text} have a sentence "
        "and {with_gaze} gaze maps.".format_map(summary),
        f"{'split':8}{'videos':>8}{'positive':>10}{'negative':>10}",
    ]
    lines += [f"{name:8}{n['videos']:8}{n['positive']:10}{n['negative']:10}" for name, n in summary["splits"].items()]
    if missing := summary["missing_videos"]:
        lines.append(f"{len(missing)} videos are missing (--json lists all): {some_of(missing)}")
    if summary["refused"]:
        lines += [f"{len(summary['refused'])} videos cannot be used:", list_problems(summary["refused"])]
    if cache := summary.get("cache"):
        lines.append(f"{cache['videos']} videos are cached: {cache['bytes'] / 1e9:.2f} GB in {cache['folder']}.")
    return "\n".join([*lines, *summary["notes"], *filter(None, [summary["obtain"]])])
