"""Boxes, geometry, the choice of a road user and the check of a sentence, without any network."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from roadrisk.alerts.boxes import Detection, picture_in, tidy
from roadrisk.alerts.data.readers.kitti import Kitti
from roadrisk.alerts.data.records import OTHER, Camera
from roadrisk.alerts.geometry import BUILDS, locate
from roadrisk.alerts.language import Facts
from roadrisk.alerts.options import GeoOptions
from roadrisk.alerts.pipeline import RoadUser, by_path, under_map
from roadrisk.alerts.pretrained import box_mask

VIEW, CAMERA = (0, 0, 1280, 720), Camera(640, 640, 360, 1.3)
SIZES = {"pedestrian": (0.5, 1.7, 0.5), "car": (1.75, 1.5, 4.2), "truck": (2.4, 3.2, 8), "cyclist": (0.6, 1.75, 1.7)}


def photograph(kind, x, z, camera=CAMERA, view=VIEW):
    """The box around what is in view of a cuboid that stands on the road."""
    points = (np.mgrid[0:1:21j, 0:1:21j, 0:1:21j].reshape(3, -1).T - (0.5, 1, 0.5)) * SIZES[kind]
    points += (x, camera.height_m, z)
    pixels = camera.focal_px * points[:, :2] / points[:, 2:] + (camera.centre_x, camera.centre_y)
    pixels = pixels[((pixels >= view[:2]) & (pixels <= view[2:])).all(axis=1)]
    return Detection(kind, 0.9, (*pixels.min(axis=0), *pixels.max(axis=0)))


@pytest.mark.parametrize("kind", SIZES)
@pytest.mark.parametrize(("x", "z"), [(0, 14), (-4, 18), (6, 35)])
def test_a_projected_object_is_put_back(kind, x, z):
    (place,) = locate([photograph(kind, x, z)], CAMERA, VIEW)
    tolerance = 0.25 if kind == "truck" else 0.13  # Trucks are 2 to 4 m high, and one alone does not say which.
    assert place.distance_m == pytest.approx(z, rel=tolerance)
    assert place.lateral_m == pytest.approx(x, rel=tolerance, abs=0.2)
    assert place.nearest_m == pytest.approx(z - SIZES[kind][2] / 2, rel=0.2)


def test_a_mirror_swaps_the_side_and_a_longer_lens_changes_nothing():
    left, right = (locate([photograph("car", x, 12)], CAMERA, VIEW)[0] for x in (-3, 3))
    assert (left.distance_m, left.lateral_m) == pytest.approx((right.distance_m, -right.lateral_m), rel=1e-3)
    long = replace(CAMERA, focal_px=1100)
    assert locate([photograph("car", 3, 12, long)], long, VIEW)[0].distance_m == pytest.approx(right.distance_m, 1e-3)


def test_a_tilted_camera_is_found_out():
    scene = [("car", -3, 15), ("car", 4, 25), ("pedestrian", 2, 9), ("truck", 0, 30)]
    places = locate([photograph(*one, replace(CAMERA, centre_y=290)) for one in scene], CAMERA, VIEW)
    assert [place.distance_m for place in places] == pytest.approx([z for *_, z in scene], rel=0.13)


def test_legs_behind_the_bonnet_do_not_move_a_pedestrian_away():
    above_bonnet = (0, 0, 1280, 480)
    found = photograph("pedestrian", 0.3, 2.5, view=above_bonnet)
    assert 1.7 * 640 / (found.box[3] - found.box[1]) > 4.5  # What its height alone would say.
    assert locate([found], CAMERA, above_bonnet)[0].distance_m == pytest.approx(2.5, rel=0.3)


def test_a_car_that_is_cut_off_at_the_side():
    found = photograph("car", -7, 7)
    (place,) = locate([found], CAMERA, VIEW)
    assert found.box[0] < 5 and (place.distance_m, place.lateral_m) == pytest.approx((7, -7), rel=0.25)


def test_any_box_gets_a_finite_place():
    corners = np.sort(np.clip(np.random.default_rng(0).uniform(-0.4, 1.4, (27, 2, 2)), 0, 1), axis=1) * VIEW[2:]
    boxes = [VIEW, (600, 0, 604, 4), *(tuple(box.ravel()) for box in corners)]
    for place in locate([Detection(kind, 1, box) for kind, box in zip(itertools.cycle(BUILDS), boxes)], CAMERA, VIEW):
        assert 0 <= place.nearest_m < place.distance_m < 251 and np.isfinite(place.lateral_m)


def test_kittis_own_boxes_give_its_distances(shared):
    errors, aside = [], []
    for frame in Kitti(shared / "data/video/kitti").read().frames:
        labels, (height, width, _) = [label for label in frame.labels if label.kind != OTHER], frame.load().shape
        places = locate([Detection(one.kind, 1, one.box) for one in labels], frame.camera, (0, 0, width, height))
        errors += [abs(place.distance_m / one.distance_m - 1) for place, one in zip(places, labels, strict=True)]
        aside += [(place.lateral_m, one.lateral_m) for place, one in zip(places, labels, strict=True)]
    assert len(errors) == 25 and np.median(errors) < 0.12 and np.quantile(errors, 0.9) < 0.35
    assert all(estimate * true > 0 for estimate, true in aside)
    assert np.median([abs(estimate - true) for estimate, true in aside]) < 0.5


def tidied(*detections):
    return [(found.kind, found.box) for found in tidy([Detection(*one) for one in detections], VIEW)[0]]


def test_riders_and_passengers_are_one_road_user_with_their_cycle():
    cycle, rider, passenger = (500, 400, 620, 500), (530, 330, 590, 480), (500, 340, 550, 470)
    beside = ("pedestrian", 0.8, (625, 330, 670, 500))
    aboard = [("motorcycle", 0.9, cycle), ("pedestrian", 0.95, rider), ("pedestrian", 0.7, passenger)]
    assert tidied(*aboard, beside) == [("motorcyclist", (500, 330, 620, 500)), ("pedestrian", beside[2])]
    assert tidied(("bicycle", 0.9, cycle)) == [("bicycle", cycle)]


def test_twins_parts_and_drivers_go_and_neighbours_stay():
    car = ("car", 0.9, (400, 300, 700, 500))
    gone = [("truck", 0.6, (405, 295, 705, 505)), ("car", 0.6, (400, 380, 700, 500))]
    gone += [("pedestrian", 0.8, (450, 320, 490, 370)), ("car", 0.9, (1279, 10, 1400, 90))]
    kept = [("pedestrian", 0.8, (600, 310, 660, 520)), ("car", 0.7, (640, 320, 760, 400))]
    assert tidied(car, *gone, *kept) == [(kind, box) for kind, _, box in (car, *kept)]


def test_the_own_bonnet_is_no_road_user_and_ends_the_view():
    assert tidy([Detection("car", 0.9, (5, 560, 1270, 718))], VIEW) == ([], (0, 0, 1280, 560))
    assert tidy([Detection("car", 0.9, (3, 230, 1275, 716))], VIEW) == ([], VIEW)
    assert len(tidied(("car", 0.9, (250, 280, 1050, 720)))) == 1  # One that is about to be hit.


def test_black_bars_are_outside_the_field_of_view_and_the_night_is_not():
    frame = np.zeros((720, 1280, 3), np.uint8)
    assert picture_in(frame) == VIEW
    frame[:, 160:1120] = 90
    assert GeoOptions(fov_deg=90).camera(picture_in(frame)).focal_px == pytest.approx(480)
    frame[:200] = frame[:, :400] = 0
    assert picture_in(frame) == VIEW


def user(box, distance_m, lateral_m):
    return RoadUser("car", 0.9, box, distance_m, distance_m - 2, lateral_m, box_mask(box, (720, 1280)))


def blob(x, y):
    cells = (np.arange(64) + 0.5) / 64
    risk = np.exp(-((cells - x / 1280) ** 2 + (cells[:, None] - y / 720) ** 2) / (2 * 0.04**2)) + 0.002
    return risk / risk.sum()


def test_the_map_chooses_and_without_one_the_path_does():
    large, small = user((0, 200, 560, 700), 5, -3.5), user((600, 340, 680, 410), 12, 0.2)
    assert under_map([large, small], blob(640, 370))[0] is small
    assert under_map([large, small], blob(300, 450))[0] is large
    for uninformative in (None, np.full((64, 64), 1 / 4096), blob(1100, 60)):
        assert under_map([large, small], uninformative) == []
    assert by_path([large, small])[0] is small


def test_the_plain_sentence():
    assert Facts("pedestrian", 2.14, "left").sentence == "Pedestrian 2.1 m ahead on the left"
    assert Facts("car", 9.96, "ahead").sentence == "Car 10 m straight ahead"
    every = [Facts(*one) for one in itertools.product(BUILDS, (2.1, 21), ("left", "ahead", "right"))]
    assert all(one.agree_with(other.sentence) == (one == other) for one in every for other in every)


@pytest.mark.parametrize(
    ("text", "agrees"),
    [
        ("The pedestrian is 2.1 meters ahead on the left.", True),
        ("Watch out! A person 2.1m away, on your left.", True),
        ("Pedestrian on the left", False),
        ("Pedestrian 2.1 m ahead", False),
        ("2.1 m ahead on the left.", False),
        ("Pedestrian 2.1 km ahead on the left", False),
        ("Pedestrian 12.1 m ahead on the left", False),
        ("Pedestrian -2.1 m ahead on the left", False),
        ("Pedestrian 2.1 m ahead on the left, 7:01", False),
        ("No pedestrian 2.1 m ahead on the left", False),
        ("Two pedestrians 2.1 m ahead on the left", False),
        ("Pedestrian and dog 2.1 m ahead on the left", False),
        ("Pedestrian 2.1 m behind on the left", False),
        ("Pedestrian 2.1 m ahead, steer to the left", False),
        ("Pedestrian 2.1 m straight ahead on the left", False),
        ("Pedestrian 2.1 m ahead on the left and…", False),
        ("<b>Pedestrian</b> 2.1 m ahead on the left", False),
    ],
)
def test_an_answer_must_hold_the_facts_and_no_others(text, agrees):
    assert Facts("pedestrian", 2.14, "left").agree_with(text) == agrees
