"""Splits of frames, by group."""

from collections import Counter
from collections.abc import Collection, Sequence

from roadrisk.alerts.data.records import Frame
from roadrisk.alerts.data.source import ObjectSource
from roadrisk.core.errors import UserError
from roadrisk.datamodules.splits import deal_folds, hold_out


def seen_groups(frames: Sequence[Frame], seen: Collection[str]) -> set[str]:
    """`seen` holds groups and fingerprints, since another copy of the data may be grouped in another way."""
    return {frame.group for frame in frames if frame.group in seen or frame.fingerprint in seen}


def split_frames(
    frames: Sequence[Frame], source: ObjectSource, seed: int, folds: int, seen: Collection[str] = ()
) -> list[dict[str, list[Frame]]]:
    """Each fold's splits. Groups that the starting model has `seen` are never held out."""
    sizes, known = Counter(frame.group for frame in frames), seen_groups(frames, seen)

    def draw(groups: set[str], fraction: float, offset: int) -> set[str]:
        # The largest group stays in training: one recording day holds most of KITTI.
        free = groups - (known or {max(sorted(groups), key=sizes.__getitem__)})
        if len(free) == 1 and fraction and offset:
            return free
        share = fraction * len(groups) / max(len(free), 1)
        return hold_out(dict.fromkeys(free, ""), share, seed + offset)

    fresh = dict.fromkeys(sizes.keys() - known, "")
    tests = deal_folds(fresh, folds, seed) if folds > 1 else [draw(set(sizes), source.test_fraction, 0)]
    result = []
    for test in tests:
        rest = sizes.keys() - test
        val = draw(rest, source.val_fraction / (1 - len(test) / len(sizes)), 1) if rest else set()
        if not val or not (test or (folds == 1 and source.test_fraction == 0)):
            raise UserError(
                f"{len(fresh)} new group(s) of frames are too few to train, validate and test on separate ones. "
                "Give more data, fewer --folds or --data.test_fraction 0, or name the drives in mapping/."
            )
        groups = {"train": rest - val, "val": val, "test": test}
        result.append({name: [f for f in frames if f.group in members] for name, members in groups.items() if members})
    return result
