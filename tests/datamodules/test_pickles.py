import pickle
from pathlib import Path

import numpy as np
import pytest

from roadrisk.core.errors import UserError
from roadrisk.datamodules.pickles import MAX_MB, read_plain

ARRAY = np.arange(6, dtype=">i4").reshape(2, 3)
PLAIN = {"a": [1, -70000, 2**40, 0.5, None, True, "é", b"x"], "b": {"c": ARRAY, "again": ARRAY, "f": ARRAY.T / 2}}


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture
def read(tmp_path):
    def run(data):
        (tmp_path / "x.pkl").write_bytes(data)
        return read_plain(tmp_path / "x.pkl")

    return run


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_it_reads_what_pickle_wrote(read, protocol):
    content = PLAIN | {"scalar": np.int64(3), "flags": np.array([True, False])}
    np.testing.assert_equal(read(pickle.dumps(content, protocol)), content)


@pytest.mark.parametrize("protocol", [2, 3, 5])
def test_a_pickle_that_names_another_callable_is_refused(refused, tmp_path, protocol):
    (tmp_path / "A3D_labels.pkl").write_bytes(pickle.dumps({"clip": Touch(tmp_path / "ran")}, protocol))
    assert "nothing is run" in refused("data", "a3d", "--data.root", tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pickle.dumps(np.array([{}, 1], object)), "other than numbers"),
        (pickle.dumps(np.load), "names 'numpy.load'"),
        (pickle.dumps({(1, 2): 3}), "damaged"),
        (b"<!DOCTYPE html>", "not a pickle"),
        (b"", "not a pickle"),
    ],
)
def test_anything_else_is_refused(read, data, message):
    with pytest.raises(UserError, match=message):
        read(data)


def test_the_size_limit(read):
    with pytest.raises(UserError, match="limit"):
        read(pickle.dumps(bytes(MAX_MB * 2**20)))


def test_damage_gives_a_message(read):
    data, rng, refusals = pickle.dumps(PLAIN, 3), np.random.default_rng(0), 0
    for _ in range(500):
        damaged = bytearray(data)
        damaged[rng.integers(len(data))] = rng.integers(256)
        try:
            read(damaged)
        except UserError:
            refusals += 1
    assert refusals > 200


@pytest.mark.parametrize(
    "labels", [[1], {"a": 1}, {"../a": {"video_name": "a", "target": [1]}}, {"a": {"video_name": "a", "target": [[1]]}}]
)
def test_a_pickle_that_is_not_a3d_s(refused, tmp_path, labels):
    (tmp_path / "A3D_labels.pkl").write_bytes(pickle.dumps(labels))
    assert "A3D_labels.pkl: " in refused("data", "a3d", "--data.root", tmp_path)
