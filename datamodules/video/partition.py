"""Which videos train, validate and test."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from roadrisk.core.errors import UserError
from roadrisk.datamodules.splits import deal_folds, hold_out
from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.records import Split, VideoRecord
from roadrisk.datamodules.video.source import VideoSource


def join_copies(videos: Sequence[Video]) -> None:
    """Put byte-identical videos into one group, so that a copy cannot land in another split."""
    groups, first = DisjointSet(video.record.group for video in videos), dict[str, str]()
    for video in videos:
        groups.merge(first.setdefault(video.digest, video.record.group), video.record.group)
    for video in videos:
        video.record = replace(video.record, group=groups[video.record.group])


def _kinds(records: Sequence[VideoRecord]) -> dict[str, str]:
    """Groups by whether they hold accidents, accident-free samples or both."""
    labels = defaultdict[str, set[bool]](set)
    for record in records:
        labels[record.group] |= {w.event is not None for w in record.windows} or {bool(record.events)}
    return {group: str(sorted(found)) for group, found in labels.items()}


def _listed(records: Sequence[VideoRecord]) -> dict[str, Split]:
    first: dict[str, VideoRecord] = {}
    for record in records:
        other = first.setdefault(record.group, record)
        if other.split != record.split:
            raise UserError(
                f"{other.name} is in split {other.split} and {record.name} in {record.split}, but they "
                "are one group or copies of one file. Put them in the same split."
            )
    return {group: record.split for group, record in first.items() if record.split}


def _without(kinds: Mapping[str, str], groups: Collection[str]) -> dict[str, str]:
    return {group: kind for group, kind in kinds.items() if group not in groups}


def _whole_sources(records: Sequence[VideoRecord]) -> dict[str, str]:
    """For each group, one name that it shares with the other parts of its source video."""
    groups = DisjointSet(sorted({name for r in records for name in (r.group, r.source_video or r.group)}))
    for record in sorted(records, key=lambda record: record.name):
        groups.merge(record.source_video or record.group, record.group)
    return {record.group: groups[record.group] for record in records}


def thin(records: Sequence[VideoRecord], fraction: float, seed: int) -> set[str]:
    """That share of the records' groups, of each kind. A smaller share is part of a larger one."""
    kinds = _kinds(records)
    return set(kinds) - hold_out(kinds, 1 - fraction, seed + 1)


def assign_splits(
    records: Sequence[VideoRecord], source: VideoSource, seed: int, folds: int = 1, seen: Collection[str] = ()
) -> list[dict[str, Split]]:
    """Each group's split, for each fold. Groups that the starting weights have `seen` only train."""
    if folds > 1 and any(record.source_video for record in records):  # Folds undo what an official split divided.
        whole = _whole_sources(records)
        joined = [replace(record, group=whole[record.group], source_video="") for record in records]
        dealt = assign_splits(joined, source, seed, folds, {whole[group] for group in seen})
        return [{group: fold[name] for group, name in whole.items()} for fold in dealt]
    kinds = _without(_kinds(records), seen)
    listed = _listed(records) if folds == 1 else {}
    tests = [{group for group in kinds if listed.get(group) == "test"}]
    val = {group for group in kinds if listed.get(group) == "val"}
    if folds > len(kinds):
        raise UserError(f"--folds {folds}: there are only {len(kinds)} groups of videos to test on.")
    if folds > 1:
        tests = deal_folds(kinds, folds, seed)
    elif "test" not in listed.values():
        tests = [hold_out(_without(kinds, val), source.test_fraction, seed)]

    groups = {record.group for record in records}
    assignments: list[dict[str, Split]] = []
    for test in tests:
        rest = _without(kinds, test)
        # The fraction is of all groups where we made the test split, and of the training part otherwise.
        share = source.val_fraction * (1 if "test" in listed.values() else len(kinds) / max(len(rest), 1))
        held = val or hold_out(rest, share, seed)
        assignments.append({g: "test" if g in test else "val" if g in held else "train" for g in groups})
    return assignments
