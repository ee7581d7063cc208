import json

import numpy as np
import polars as pl
import pytest

from roadrisk.metrics.anticipation import Frames
from roadrisk.metrics.published import published_metrics

SWEPT = {"AP": "ap", "mTTA": "mtta", "TTA_R80": "tta_r80"}
OURS = {
    "cap": SWEPT,
    "ustring": {key: f"ustring_{name}" for key, name in SWEPT.items()},
    "dad": {key: f"dad_{name}" for key, name in SWEPT.items()},
    "cap_earliness": {"TTA_0.5": "tta_0.5"},
    "cap_auc": {"AUC": "auc"},
    "clip_max_before_toa": {"sklearn_AP": "clip_ap", "sklearn_AUC": "clip_auc"},
    "drive_reported": {
        "AP": "drive_ap",
        "P_0.5": "drive_precision_0.5",
        "R_0.5": "drive_recall_0.5",
        "TTA_0.5": "tta_0.5",
        "video_AUC": "auc",
        "frame_AUC": "drive_frame_auc",
    },
}


def score(clips, toa, fps):
    rows = [
        {
            "sample": f"{i:03d}",
            "group": str(i),
            "time_s": t / fps,
            "risk": risk,
            "accident_s": toa[i] / fps if toa[i] >= 0 else None,
        }
        for i, clip in enumerate(clips)
        for t, risk in enumerate(clip)
    ]
    frames = Frames(pl.DataFrame(rows, schema_overrides={"accident_s": pl.Float64}))
    return published_metrics(frames, frames.column("risk"))


@pytest.mark.parametrize("index", range(6))
def test_equal_to_the_published_evaluators(shared, index):
    case = json.loads((shared / "notes/metric_vectors.json").read_text())["cases"][index]
    ours = score(case["scores"], case["toa"], case["fps"])
    for evaluator in OURS.keys() & case["expected"].keys():
        for theirs, name in OURS[evaluator].items():
            expected = case["expected"][evaluator].get(theirs)  # Absent where the evaluator raises.
            assert ours[name] == pytest.approx(np.nan if expected is None else expected, abs=1e-9, nan_ok=True), name


def test_a_constant_gets_the_class_share_and_the_whole_clip():
    ours = score([[0.5] * 25] * 4, [20, 22, 24, -1], fps=5)
    assert (ours["ap"], ours["mtta"], ours["auc"]) == pytest.approx((0.75, 5.0, 0.5))
    assert ours["tta_0.5"] == pytest.approx(4.4)


def test_one_class_has_no_ap():
    ours = score([[0.1, 0.2, 0.9]] * 2, [2, 2], fps=1)
    assert np.isnan(ours["ap"]) and np.isnan(ours["auc"]) and ours["mtta"] > 0
