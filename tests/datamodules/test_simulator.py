import json
from collections import Counter

import numpy as np
import polars as pl
from scipy.stats import chi2_contingency

from roadrisk.datamodules.video.simulator import BUMPER_M, HALF_WIDTH_M, SIZES, make_scene, render, write_dataset

SCENES = [make_scene(0, index) for index in range(1200)]


def test_seeded(tmp_path, scenes):
    write_dataset(tmp_path, 4, seed=7)
    assert (tmp_path / "videos/00003.mp4").read_bytes() == (scenes / "videos/00003.mp4").read_bytes()
    assert not np.array_equal(render(make_scene(0, 0), 1), render(make_scene(1, 0), 1))


def test_a_collision_is_exactly_an_actor_reaching_the_car():
    assert Counter(scene.outcome for scene in SCENES) == {"collision": 600, "near miss": 300, "quiet": 300}
    for scene in SCENES:
        hits = []
        for actor in scene.actors:
            arrival = actor.at_s + (BUMPER_M - actor.z) / actor.vz
            if arrival < 6 and abs(actor.position(arrival)[0]) < HALF_WIDTH_M + SIZES[actor.kind][0] / 2:
                hits.append(arrival)
        assert hits == ([scene.collision_s] if scene.collision_s else [])
    assert len({scene.collision_s for scene in SCENES}) > 30


def test_neither_sentence_nor_number_tells_the_classes_apart():
    for clues in ([scene.sentence for scene in SCENES], [index % 4 for index in range(len(SCENES))]):
        counts = Counter(zip(clues, (scene.collision_s is None for scene in SCENES), strict=True))
        assert chi2_contingency([[counts[clue, kind] for kind in (True, False)] for clue in set(clues)]).pvalue > 0.01


def test_boxes_are_the_pinhole_projection_of_the_true_positions(scenes):
    camera, rows = (
        json.loads((scenes / "camera.json").read_text()),
        pl.read_csv(scenes / "objects.csv").filter(pl.col("z_m") > 2),
    )
    scale = camera["focal_px"] / rows["z_m"]
    assert np.allclose((rows["left"] + rows["right"]) / 2, camera["width"] / 2 + scale * rows["x_m"], atol=1.5)
    assert np.allclose(rows["bottom"], camera["height"] / 2 + scale * rows["y_m"], atol=1.5)
