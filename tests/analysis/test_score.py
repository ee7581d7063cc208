import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from roadrisk.analysis.score import arrays
from roadrisk.analysis.score.tables import Columns, read_frames, read_records
from roadrisk.core.errors import UserError

FRAMES = "video,time_s,risk,accident_s\na,0,0.1,0.4\na,0.2,0.9,0.4\nb,0,0.2,\nb,0.2,0.3,\n"
RECORDS = "id,label,p_slight,p_fatal\n1,slight,0.9,0.1\n2,fatal,0.4,0.6\n"


class Trap:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


@pytest.fixture
def scored(cli, tmp_path):
    def score(path, *flags):
        out = tmp_path / f"scored-{len(list(tmp_path.iterdir()))}"
        cli("score", path, *flags, "--out", out)
        return json.loads((out / "metrics.json").read_text())

    return score


def written(folder, text):
    (folder / "scores.csv").write_text(text)
    return folder / "scores.csv"


def test_a_runs_predictions_give_its_metrics(scored, camera_run):
    ours, theirs = scored(camera_run / "predictions.parquet"), json.loads((camera_run / "metrics.json").read_text())
    assert "fixed_thresholds" in ours and ours | {"provenance": None} == theirs | {"provenance": None}


@pytest.mark.parametrize("evaluator", ["ustring", "drive"])
def test_the_fields_arrays_give_its_evaluators_figures(scored, shared, tmp_path, evaluator):
    case = json.loads((shared / "notes/metric_vectors.json").read_text())["cases"][3]
    scores, labels, toa = (np.array(case[key]) for key in ("scores", "labels", "toa"))
    if evaluator == "ustring":
        saved = {"pred": scores, "label": labels, "toas": np.where(labels, toa, 151), "vis_data": [Trap()]}
        expected = {f"ustring_{key.lower()}": case["expected"]["ustring"][key] for key in ("AP", "mTTA", "TTA_R80")}
    else:
        saved = {"pred_scores": scores, "gt_labels": labels, "toas": np.float32(toa / 30)}
        saved["vids"] = [[1, clip // 2, 0, 149] for clip in range(len(toa))]
        theirs = case["expected"]["drive_reported"]
        expected = {"drive_ap": theirs["AP"], "auc": theirs["video_AUC"], "tta_0.5": theirs["TTA_0.5"]}
    np.savez(tmp_path / "saved.npz", **saved)
    result = scored(tmp_path / "saved.npz", "--fps", 30)
    assert {key: result["paper"][key] for key in expected} == pytest.approx(expected, abs=1e-9)
    assert result["counts"]["test"]["groups"] == (36 if evaluator == "ustring" else 18)


def test_severity_equals_scikit_learn_and_loads_no_torch(tmp_path):
    rng, classes = np.random.default_rng(0), ["fatal", "serious", "slight"]
    p = rng.dirichlet([1, 2, 4], 300)
    label = [rng.choice(classes, p=row) for row in p]
    pl.DataFrame({"label": label} | {f"p_{c}": p[:, i] for i, c in enumerate(classes)}).write_csv(tmp_path / "<b>.csv")
    code = (
        "import sys; from roadrisk.cli.main import main; sys.exit(main() or bool({'torch', 'av'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code, "score", tmp_path / "<b>.csv", "--out", tmp_path / "out"], check=True)
    result = json.loads((tmp_path / "out/metrics.json").read_text())
    assert result["test"]["auc"] == pytest.approx(roc_auc_score(label, p, multi_class="ovr"))
    assert result["test"]["log_loss"] == pytest.approx(log_loss(label, p))
    assert list(result["counts"]["test"]["classes"]) == classes[::-1]
    assert "&lt;b&gt;.csv" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    "text",
    [
        "My model\n\nVideo;Time (s);Score;Collision s\na;0;0,1;0,4\na;0,2;0,9;\n;;;\nb;0;0,2;-1\nb;0,2;0,3;-1",
        "video,frame,risk,accident_frame,label\na,0,10%,2,1\na,1,90%,2,1\nb,0,20%,3,0\nb,1,30%,3,0",
        FRAMES.replace(",\n", ",None\n"),
    ],
)
def test_frames_as_people_save_them(tmp_path, text):
    clean = read_frames(Columns(written(tmp_path, FRAMES)), None)
    assert clean["accident_s"].to_list() == [0.4, 0.4, None, None]
    assert read_frames(Columns(written(tmp_path, text)), 5).equals(clean)


def test_numbered_classes_and_training_rows(tmp_path):
    columns = Columns(written(tmp_path, "Label,P_1,P_2,split,group\n1.0,0.7,0.29,Test,a\n2,0.5,0.5,train,a\n"))
    table = read_records(columns, "2,1")
    assert table.columns[-2:] == ["p_2", "p_1"] and table["label", "predicted"].rows() == [("1", "1")]
    assert table["p_1"][0] == pytest.approx(0.7 / 0.99) and "OVERLAP: 1 groups" in columns.notes[-1]


def test_an_order_of_classes_that_is_not_evident_is_asked_for(tmp_path):
    columns = Columns(written(tmp_path, "label,p_grave,p_leve\nleve,0.3,0.7\ngrave,0.5,0.5\n"))
    with pytest.raises(UserError, match="--classes grave,leve"):
        read_records(columns, None)


def test_the_threshold_comes_from_validation_and_never_from_the_test(scored, tmp_path):
    test = pl.read_csv(FRAMES.encode()).with_columns(split=pl.lit("test"))
    val = test.with_columns(split=pl.lit("val"), video="v" + pl.col("video"), risk=pl.Series([0.95, 0.99, 0.93, 0.1]))
    result = scored(written(tmp_path, pl.concat([test, val]).write_csv()))
    assert (result["val"]["recall"], result["test"]["recall"]) == (1, 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FRAMES.replace("0.9", "2.2"), "record 2: risk is '2.2'. It must be from 0 to 1"),
        (FRAMES.replace("0.9", ""), "record 2: risk is empty"),
        (FRAMES.replace("0.4", "soon"), "accident_s is 'soon'"),
        (FRAMES.replace(",\n", ",0\n"), "Leave it empty for no accident"),
        (FRAMES + "b,0.2,0.3,\n", "record 5: time_s is '0.2'. Its video has that already"),
        (FRAMES.replace("time_s", "frame"), "--fps"),
        (FRAMES.replace("accident_s", "when"), "has no column accident_s"),
        (RECORDS.replace("2,fatal", "2,serious"), "label is 'serious'"),
        (RECORDS.replace("0.6", "0.3"), "do not add up to 1"),
        (RECORDS.replace("\n2,", "\n1,"), "An earlier row has it too"),
        ("a,b\n1,2\n", "needs the columns"),
    ],
)
def test_mistakes_in_a_table(refused, tmp_path, text, message):
    assert message in refused("score", written(tmp_path, text), "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": [Trap()]}, "Pickled objects are never loaded"),
        ({"scores": np.zeros((2, 101))}, "limit"),
        ({"scores": np.full((2, 10), -3.0)}, "sigmoid"),
        ({"scores": [[0.1, np.nan, 0.2]] * 2}, "NaN in clip 0"),
        ({"labels": [1, 0, 0]}, "each of 2 clips"),
        ({"toa": [-1, -1]}, "clip 0 has an accident"),
        ({"toa": [1.5, -1]}, "must count frames"),
    ],
)
def test_mistakes_in_arrays(refused, tmp_path, monkeypatch, change, message):
    monkeypatch.setattr(arrays, "MAX_FRAMES", 200)
    np.savez(tmp_path / "a.npz", **{"scores": np.zeros((2, 10)), "labels": [1, 0], "toa": [8, -1]} | change)
    assert "--fps" in refused("score", tmp_path / "a.npz") or "scores" in change
    assert message in refused("score", tmp_path / "a.npz", "--fps", 5)


def test_short_clips_end_in_nan(tmp_path):
    np.savez(tmp_path / "a.npz", pred=[[0.1, 0.2, np.nan], [0.3, 0.4, 0.5]], label=[[1, 0], [0, 1]], total_time=2)
    table, _ = arrays.read_arrays(tmp_path / "a.npz", 2)
    assert table["time_s", "accident_s"].rows() == [(0, None), (0.5, None), (0, 1), (0.5, 1), (1, 1)]
