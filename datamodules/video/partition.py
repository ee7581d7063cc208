"""Which videos train, validate and test."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from roadrisk.core.errors import UserError
from roadrisk.datamodules.splits import deal_folds, hold_out
from roadrisk.datamodules.video.clock import CLOCK_SLACK_S
from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.labels import NORMAL_BEFORE_S, Timeline
from roadrisk.datamodules.video.records import Part, Split, VideoRecord
from roadrisk.datamodules.video.source import VideoSource

CLASSES = ACCIDENT, NORMAL = "accident", "normal driving (before the onset and over 2 s before the accident)"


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
        labels[record.group] |= {bool(part.events) for part in record.samples}
    return {group: str(sorted(found)) for group, found in labels.items()}


class _Classes:
    """Which classes of frames some groups hold, by their annotations."""

    def __init__(self, records: Sequence[VideoRecord], rate: float) -> None:
        self.rate, self.parts = rate, defaultdict[str, list[Part]](list)
        for record in records:
            self.parts[record.group] += record.samples

    def of(self, groups: Iterable[str]) -> set[str]:
        found: set[str] = set()
        for part in (part for group in groups for part in self.parts[group]):
            if NORMAL in found and not part.events:
                continue
            # If any frame is of a class, the first is, or the last before one of these times.
            ends = [t for e in part.events for t in (e.accident_s, e.accident_s - NORMAL_BEFORE_S, e.onset_s or 0)]
            first, stop, *after = np.ceil((np.array([part.start_s, part.end_s, *ends]) - CLOCK_SLACK_S) * self.rate)
            ticks = np.clip(np.array([first, *after]) - 1, first, stop - 1)
            frames = Timeline.of(np.round(ticks / self.rate, 6), part.events)
            found |= {name for name, mask in ((ACCIDENT, frames.imminent), (NORMAL, frames.normal)) if mask.any()}
            if len(found) == len(CLASSES):
                break
        return found

    def lacking(self, assignment: Mapping[str, Split], *, pooled: bool) -> str:
        """What is wrong with the first split that lacks a class. Folds' tests are `pooled`, so one of them may."""
        for split in ("train", "val", "test")[: 2 if pooled or "test" not in assignment.values() else 3]:
            groups = [group for group in assignment if assignment[group] == split]
            if lacks := sorted(set(CLASSES) - self.of(groups)):
                return f"the {split} split has {f'one class only: no {lacks[0]}' if groups else 'no videos'}"
        return ""

    def mended(
        self, drawn: dict[str, Split], free: Collection[str], splits: list[Split], seed: int
    ) -> dict[str, Split]:
        """With `free` groups moved so that those splits hold both classes, if that can be done.

        Each split takes a group with both while there is one, and else one of each. No other choice serves more.
        """
        held = {group: self.of([group]) for group in np.random.default_rng(seed).permutation(sorted(free)).tolist()}
        mended = dict(drawn)
        for split in splits:
            lacks = set(CLASSES) - self.of(group for group in drawn if drawn[group] == split and group not in free)
            while useful := [group for group in held if held[group] & lacks]:
                best = max(useful, key=lambda g: (len(held[g] & lacks), drawn[g] == split, drawn[g] == "train"))
                mended[best], lacks = split, lacks - held.pop(best)
            if lacks:
                return drawn
        return mended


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
    """Each group's split, for each fold. Groups that the starting weights have `seen` only train.

    A draw in which a split lacks accidents or normal driving is mended, where the groups allow it.
    """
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

    groups, classes = sorted({record.group for record in records}), _Classes(records, source.rate)
    draws_test = folds == 1 and source.test_fraction > 0 and "test" not in listed.values()

    def around(test: set[str]) -> dict[str, Split]:
        rest = _without(kinds, test)
        # The fraction is of all groups where we made the test split, and of the training part otherwise.
        share = source.val_fraction * (1 if "test" in listed.values() else len(kinds) / max(len(rest), 1))
        held = val or hold_out(rest, share, seed)
        drawn: dict[str, Split] = {g: "test" if g in test else "val" if g in held else "train" for g in groups}
        if not classes.lacking(drawn, pooled=folds > 1):
            return drawn
        open_splits: dict[Split, bool] = {"test": draws_test, "val": not val, "train": True}
        free = {group for group in kinds if open_splits[drawn[group]]}
        return classes.mended(drawn, free, [split for split in open_splits if open_splits[split]], seed)

    assignments = [around(test) for test in tests]
    if folds > 1 and any(classes.lacking(fold, pooled=True) for fold in assignments):
        # With the groups of both classes in the middle of the deal, each class is spread as evenly as it can be.
        held = {group: classes.of([group]) for group in kinds}
        order = {g: str((NORMAL in found) - (ACCIDENT in found) + 1 if found else 3) for g, found in held.items()}
        assignments = [around(test) for test in deal_folds(order, folds, seed)]
    return assignments


def check_splits(records: Sequence[VideoRecord], source: VideoSource, seed: int, folds: int = 1) -> None:
    """Refuse, before anything is decoded, videos that cannot be split so that each split has both classes."""
    classes = _Classes(records, source.rate)
    for assignment in assign_splits(records, source, seed, folds):
        if lacks := classes.lacking(assignment, pooled=folds > 1):
            counts = Counter(name for group in assignment for name in classes.of([group]))
            why = "as listed" if folds == 1 and any(r.split for r in records) else "and no other draw would do"
            raise UserError(
                f"{source.root or 'Simulated data'}: {lacks}, {why}. Each split needs both classes. Of "
                f"{len(assignment)} groups of videos, {counts[ACCIDENT]} hold an accident and {counts[NORMAL]} normal "
                "driving.\nAdd videos, or change the split column, --data.test_fraction or --folds."
            )
