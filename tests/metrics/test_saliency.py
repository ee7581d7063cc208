import json

import numpy as np
import pytest
from scipy.io import loadmat
from sklearn.metrics import roc_auc_score

from roadrisk.metrics import saliency


def test_equal_to_drive(shared):
    cases = json.loads((shared / "notes/metric_vectors.json").read_text())["saliency"]
    assert cases
    for case in cases:
        maps = np.array([case["pred"]]), np.array([case["gt"]])
        ours = {"KL": saliency.kl(*maps)[0], "CC": saliency.cc(*maps)[0], "SIM": saliency.sim(*maps)[0]}
        assert ours == pytest.approx(case["expected"]["drive_used"], abs=1e-9)


def test_shuffled_auc_equals_scikit_learn():
    rng = np.random.default_rng(0)
    predicted, fixations, elsewhere = (
        rng.integers(0, 9, (3, 8, 8)),
        rng.poisson(0.2, (3, 8, 8)),
        rng.poisson(1, (8, 8)),
    )
    expected = [
        roc_auc_score([1] * 64 + [0] * 64, np.tile(p.ravel(), 2), sample_weight=np.append(f, elsewhere))
        for p, f in zip(predicted, fixations, strict=True)
    ]
    assert saliency.s_auc(predicted, fixations, elsewhere) == pytest.approx(expected)


def test_a_centre_blob_earns_nothing_on_real_fixations(shared):
    fixations = np.zeros((100, 64, 64), int)
    for i, counts in enumerate(fixations, 1):
        points = loadmat(shared / f"data/video/traffic_gaze/eye_tracking_data/top-down attention/{i}.mat")[
            "fixationPts"
        ]
        rows, columns = np.nonzero(points)
        np.add.at(counts, (rows * 64 // points.shape[0], columns * 64 // points.shape[1]), 1)
    blob = saliency.centre_blob(64)[None]

    def mean(predict, negatives):
        return np.mean([saliency.s_auc(predict(own), own[None], negatives(own)) for own in fixations])

    assert mean(lambda own: blob, lambda own: fixations.sum(axis=0) - own) == pytest.approx(0.5, abs=0.02)
    assert mean(lambda own: blob, np.ones_like) > 0.8  # What it earns against uniform negatives.
    assert mean(lambda own: own[None], lambda own: fixations.sum(axis=0) - own) > 0.75


def test_a_frame_without_gaze_is_not_scored():
    true = np.stack([saliency.centre_blob(8), np.zeros((8, 8))])
    figures = saliency.compare(true[[0, 0]] * 0.01, true, true > 0.8, np.ones((8, 8)))
    assert (figures["kl"][0], figures["cc"][0], figures["sim"][0]) == pytest.approx((0, 1, 1), abs=1e-9)
    assert all(np.isnan(values[1]) for values in figures.values())
