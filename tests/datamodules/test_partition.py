from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.partition import assign_splits, check_splits, join_copies
from roadrisk.datamodules.video.readers.videos import Videos
from roadrisk.datamodules.video.records import Event, VideoRecord


def records(count):
    return [VideoRecord(f"v{i}", Path(), f"g{i}", (Event(3),) if i % 2 else ()) for i in range(count)]


def test_sizes_follow_the_fractions_in_each_class():
    (splits,) = assign_splits(records(200), Videos(val_fraction=0.1, test_fraction=0.3), seed=0)
    assert Counter(splits[f"g{i}"] for i in range(1, 200, 2)) == {"train": 60, "val": 10, "test": 30}
    assert "test" not in assign_splits(records(20), Videos(test_fraction=0), seed=0)[0].values()


def test_the_seed_decides_and_the_order_does_not():
    splits = assign_splits(records(40), Videos(), seed=1)
    assert splits == assign_splits(records(40)[::-1], Videos(), seed=1) != assign_splits(records(40), Videos(), seed=2)


@pytest.mark.parametrize("seed", range(10))
def test_each_group_is_tested_in_exactly_one_fold(seed):
    rng = np.random.default_rng(seed)
    grouped = [replace(record, group=f"g{rng.integers(20)}") for record in records(60)]
    folds = assign_splits(grouped, Videos(), seed, folds=int(rng.integers(2, 6)))
    tested = Counter(group for fold in folds for group, split in fold.items() if split == "test")
    assert tested == Counter({record.group for record in grouped})
    assert all(set(fold.values()) == {"train", "val", "test"} for fold in folds)


CLASSES = {"a": (Event(1),), "n": (), "an": (Event(3),)}  # An accident alone, normal driving alone, and both.


def usable(kinds, splits, needed):
    return all({*"".join(k for k, s in zip(kinds, splits, strict=True) if s == name)} == {"a", "n"} for name in needed)


@pytest.mark.parametrize("folds", [1, 2, 3])
def test_a_usable_split_is_found_wherever_one_exists(folds):
    needed = ["train", "val", "test"][: 3 if folds == 1 else 2]
    for seed, counts in enumerate(product(range(5), repeat=3)):
        kinds = [kind for kind, count in zip(CLASSES, counts, strict=True) for _ in range(count)]
        some = [VideoRecord(f"v{i}", Path(), f"v{i}", CLASSES[kind]) for i, kind in enumerate(kinds)]
        pairs = counts[2] + min(counts[:2])  # The splits that can have both classes. A fold's test takes its share.
        if pairs >= 3 if folds == 1 else pairs * (folds - 1) // folds >= 2:
            check_splits(some, Videos(), seed, folds)
            for fold in assign_splits(some, Videos(), seed, folds):
                assert usable(kinds, [fold[record.group] for record in some], needed)
        else:
            with pytest.raises(UserError, match=r"no other draw would do|there are only"):
                check_splits(some, Videos(), seed, folds)


def test_mending_a_draw_leaves_a_listed_test_split_as_it_is():
    some = [VideoRecord(f"v{i}", Path(), f"v{i}", CLASSES["an" if i < 3 else "a"], split="train") for i in range(20)]
    some[0] = replace(some[0], split="test")
    for seed in range(5):
        (splits,) = assign_splits(some, Videos(), seed)
        assert [g for g in splits if splits[g] == "test"] == ["v0"] and {splits["v1"], splits["v2"]} == {"train", "val"}


def test_a_listed_split_is_kept_and_validation_comes_from_training():
    listed = [replace(record, split="test" if i < 10 else "train") for i, record in enumerate(records(50))]
    (splits,) = assign_splits(listed, Videos(), seed=0)
    assert {group for group, split in splits.items() if split == "test"} == {f"g{i}" for i in range(10)}
    assert Counter(splits.values())["val"] == 6
    with pytest.raises(UserError, match="v0 is in split test and v20 in train"):
        assign_splits([*listed, replace(listed[20], group="g0")], Videos(), seed=0)


def test_what_the_starting_weights_have_seen_only_trains():
    seen = {f"g{i}" for i in range(20)}
    for fold in assign_splits(records(40), Videos(), seed=0, folds=3, seen=seen):
        assert {fold[group] for group in seen} == {"train"}


def test_copies_of_a_file_become_one_group():
    videos = [Video(record, digest=digest) for record, digest in zip(records(4), "abac", strict=True)]
    join_copies(videos)
    groups = [video.record.group for video in videos]
    assert groups[0] == groups[2] and len(set(groups)) == 3
