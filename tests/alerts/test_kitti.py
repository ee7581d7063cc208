import json
import shutil

import pytest

from roadrisk.alerts.data.partition import split_frames
from roadrisk.alerts.data.readers.kitti import Kitti
from roadrisk.alerts.data.readers.simulated_objects import SimulatedObjects
from roadrisk.core.errors import UserError
from tests.kitti_files import CAR, write_kitti


def test_the_real_sample_has_its_documented_counts(shared, cli):
    root = shared / "data/video/kitti"
    summary = json.loads(cli("data", "kitti", "--data.root", root, "--data.max_distance_m", 1000, "--json"))
    assert summary["frames"] == 11
    assert summary["objects"] == {"car": 29, "pedestrian": 3, "cyclist": 2, "truck": 1, "other": 1}


def test_a_real_label_projects_into_its_box(shared):
    for frame in Kitti(shared / "data/video/kitti/training").read().frames:
        for label in (label for label in frame.labels if label.distance_m > 8):
            column = frame.camera.centre_x + frame.camera.focal_px * label.lateral_m / label.distance_m
            assert column == pytest.approx((label.box[0] + label.box[2]) / 2, abs=0.15 * (label.box[2] - label.box[0]))


def test_drives_come_from_the_mapping_and_are_never_divided(tmp_path):
    source = Kitti(write_kitti(tmp_path))
    frames = source.read().frames
    assert [frame.group[-9:-5] for frame in frames] == ["0000", "0001", "0002", "0003"] * 2
    assert frames[0].labels[0].lateral_m == pytest.approx(0.3)
    for folds in (1, 2):
        for splits in split_frames(frames, source, 0, folds):
            assert sum(len({frame.group for frame in part}) for part in splits.values()) == 4 and len(splits) == 3
    shutil.rmtree(tmp_path / "mapping")
    with pytest.raises(UserError, match="too few"):
        split_frames(source.read().frames, source, 0, 1)


def test_what_a_starting_model_has_seen_is_never_held_out():
    source = SimulatedObjects(scenes=20)
    frames = source.read().frames
    seen = {frame.fingerprint for frame in frames[:12]}
    for splits in (*split_frames(frames, source, 0, 1, seen), *split_frames(frames, source, 0, 2, seen)):
        assert not seen & {frame.fingerprint for frame in (*splits["val"], *splits["test"])}


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("label_2/000002.txt", "Car 0.0 0 1.5 40 22", "line 1: expected a name and 14 numbers"),
        ("label_2/000002.txt", CAR.format(z="nan"), "line 1: expected"),
        ("label_2/000002.txt", CAR.format(z=5).replace("Car", "Cars"), "Did you mean car?"),
        ("calib/000002.txt", "P0: 1 2 3", "has no line P2"),
        ("calib/000002.txt", None, "no such file"),
        ("image_2/000002.png", None, "has no picture"),
    ],
)
def test_a_bad_frame_is_named_or_left_out(tmp_path, cli, refused, file, text, cause):
    path = write_kitti(tmp_path) / "training" / file
    path.write_text(text) if text else path.unlink()
    message = refused("data", "kitti", "--data.root", tmp_path)
    assert "000002" in message and cause in message
    summary = json.loads(cli("data", "kitti", "--data.root", tmp_path, "--data.skip_bad", "true", "--json"))
    assert summary["frames"] == 7 and list(summary["skipped"]) == ["000002"]
