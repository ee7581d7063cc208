"""Each check finds its planted fault and no other, and is silent on a clean run."""

import json
import shutil

import cv2
import numpy as np
import polars as pl
import pytest

from roadrisk.analysis.audit.video_overlap import find_copies
from roadrisk.cli.main import main
from roadrisk.datamodules.video.corpus import prepare
from roadrisk.datamodules.video.readers.videos import Videos
from tests.footage import SIDE, marked, save
from tests.public_layouts import ccd

FRAMES, VIDEOS, ROWS = 20, 36, 1500
SPLITS = ["train"] * 4 + ["val"] * 4 + ["test"] * (VIDEOS - 8)


def train(folder, recipe, *flags):
    flags = [*flags, "--wandb=disabled", "--trainer.accelerator=cpu", f"--out={folder / 'run'}"]
    assert main(["train", str(recipe), *flags]) == 0
    return folder / "run"


def film(seed, mark):
    """The top half has a drifting pattern of its own."""
    frames = marked(FRAMES, mark)
    pattern = cv2.resize(np.random.default_rng(seed).integers(0, 255, (4, 16), np.uint8), (4 * SIDE, 16))
    frames[:, :16] = np.stack([pattern[:, 2 * t : 2 * t + SIDE] for t in range(FRAMES)])[..., None]
    return frames


def video_run(folder, *flags, mark=lambda index: 12, seed=lambda index: index, gaze=False):
    """Odd videos have a collision at 3.5 s, and turn white at frame `mark`."""
    rows = []
    for index, split in enumerate(SPLITS):
        crash, name = index % 2, f"{index:02d}.mp4"
        frames = film(seed(index), mark(index) if crash else None)
        save(folder / "data" / name, frames if seed(index) == index else frames[:, :, ::-1] // 8 * 7, 5)
        row = {"video": name, "collision_s": 3.5 if crash else None, "split": split, "text": "crash" * crash}
        rows.append(row | {"Weather": "<i>Fog" if index // 2 % 2 else "clear"})
        if gaze:
            rows[-1]["gaze"] = f"gaze-{crash}.mp4"
    for crash in (0, 1) if gaze else ():
        save(folder / f"data/gaze-{crash}.mp4", marked(FRAMES, 13 if crash else None), 5)
    pl.DataFrame(rows).write_csv(folder / "data/manifest.csv")
    (recipe := folder / "planted.yaml").write_text(
        "architecture: tests.planted_models.Planted\nmodel: {gaze_weight: 0}\n"
        "data: {size: 32, bilateral: false, augment: false}\ntrainer: {max_epochs: 1, precision: 32-true}\n"
        "when: {paper: {}}"
    )
    return train(folder, recipe, f"--data.root={folder / 'data'}", *flags)


def crashes(signal=2.0):
    """Two occupants a crash. The speed tells the outcome, and most rows have a look-alike."""
    rng = np.random.default_rng(0)
    speed, weather = rng.integers(0, 10, ROWS), rng.choice(["dry", "rain", "snow"], ROWS)
    hurt = rng.random(ROWS) < 1 / (1 + np.exp(1.5 - np.asarray(signal) * (speed - 4.5) / 3))
    columns = {"speed": speed, "weather": weather, "age": rng.integers(18, 60, ROWS)}
    return pl.DataFrame({"crash_id": np.arange(ROWS) // 2, **columns, "outcome": np.where(hurt, "serious", "slight")})


def table_run(folder, rows, *flags):
    rows.write_csv(folder / "crashes.csv")
    return train(folder, "logistic", f"--data.root={folder / 'crashes.csv'}", "--data.target=outcome", *flags)


@pytest.fixture
def audit(cli, tmp_path):
    def run(folder, *flags):
        cli("audit", folder, *flags, "--out", out := tmp_path / f"audit-{len(list(tmp_path.iterdir()))}")
        run.page = (out / "report.html").read_text()
        return {finding["check"]: finding for finding in json.loads((out / "audit.json").read_text())["findings"]}

    return run


@pytest.fixture(scope="module", autouse=True)
def no_figures_of_training():
    with pytest.MonkeyPatch.context() as patch:
        for task in ("anticipation", "severity"):
            patch.setattr(f"roadrisk.reports.{task}_figures.draw", lambda *args: {})
        yield


def having(status, findings):
    return {name for name, finding in findings.items() if finding["status"] == status}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def clean_video(tmp_path_factory):
    return video_run(tmp_path_factory.mktemp("clean"), "--folds=2")


@pytest.fixture(scope="module")
def clean_table(tmp_path_factory):
    return table_run(tmp_path_factory.mktemp("clean"), crashes(), "--folds=2")


def test_a_clean_video_run(audit, clean_video):
    before, found = contents(clean_video), audit(clean_video)
    assert set(found) - having("clear", found) == {"paper_metrics"} and len(found) == 12
    assert all(finding["evidence"] for finding in found.values()) and contents(clean_video) == before
    assert [(row["value"], row["videos"]) for row in found["slices"]["evidence"]] == [("<i>fog", 18), ("clear", 18)]
    assert "&lt;i&gt;fog" in audit.page and "No problem found in 12 checks" in audit.page
    stored = json.loads((clean_video / "metrics.json").read_text())
    for row in found["controls"]["evidence"]:
        key = row["figure"]
        assert row["difference"] == pytest.approx(stored["test"][key] - stored["controls"][row["control"]][key])


@pytest.mark.parametrize(
    ("flags", "data", "problems"),
    [
        (["--model.way=future", "--protocol=paper"], {}, {"later_frames"}),
        (["--model.way=text", "--data.text=true"], {}, {"text", "frozen", "blanked"}),
        (["--model.way=gaze", "--data.gaze=true"], {"gaze": True}, {"gaze", "frozen", "blanked"}),
        ([], {"mark": lambda index: 0}, {"frozen"}),
        ([], {"mark": lambda index: None if index // 2 % 2 else 12}, {"slices"}),
    ],
)
def test_a_planted_video_fault(audit, tmp_path, flags, data, problems):
    assert having("problem", audit(video_run(tmp_path, *flags, **data))) == problems


def test_a_mirrored_darker_copy_and_a_model_without_memory(audit, tmp_path):
    found = audit(video_run(tmp_path, "--model.way=single", seed=lambda index: 2 if index == 20 else index))
    assert having("problem", found) == {"duplicate_frames"} and found["shuffled"]["status"] == "info"
    (copy,) = found["duplicate_frames"]["evidence"]
    assert (copy["tested"], copy["trained_or_validated_on"], copy["at_s"]) == ("20.mp4", "02.mp4", copy["there_at_s"])
    assert found["shuffled"]["evidence"][1]["drop"] == 0 and "data:image/png" in audit.page


def test_scenes_on_one_road_are_no_copies(scenes):
    source = Videos(root=scenes, size=64)
    videos = prepare(source, source.read(0)).videos
    assert not list(find_copies(videos, {video.record.name for video in videos}))


def test_the_official_split_of_ccd_and_a_test_of_its_run(audit, cli, clean_video, tmp_path):
    ccd(tmp_path / "ccd")
    run = train(
        tmp_path,
        clean_video.parent / "planted.yaml",
        "--dataset=ccd",
        "--data.split=official",
        f"--data.root={tmp_path / 'ccd'}",
    )
    found = audit(run)
    assert having("problem", found) == {"shared_sources"} and len(found["shared_sources"]["evidence"]) == 2
    assert "fewer than 5" in found["controls"]["answer"] and "Too few videos" in found["frozen"]["answer"]
    cli("test", run, "--out", tmp_path / "tested", "--wandb=disabled")
    assert "Audit that run" in audit(tmp_path / "tested")["shared_sources"]["answer"]


def test_video_data_that_is_gone_moved_or_changed(audit, clean_video, tmp_path):
    gone = audit(clean_video, "--data.root", tmp_path / "data")
    assert set(gone) - having("not_checked", gone) == {"controls", "paper_metrics", "text", "gaze"}
    assert "Not checked, because the run's data cannot be read" in gone["frozen"]["answer"]
    moved = shutil.copytree(clean_video.parent / "data", tmp_path / "data")
    save(moved / "09.mp4", film(9, None), 5)
    assert having("problem", audit(clean_video, "--data.root", moved)) == {"repeat"}


def test_a_clean_table_run(audit, clean_table):
    found = audit(clean_table, "--by", "AGE")
    assert not having("problem", found) | having("not_checked", found) and len(found) == 8
    assert found["duplicate_records"]["evidence"][0]["with_a_twin_in_training"] > 300
    slices = pl.DataFrame(found["slices"]["evidence"]).group_by("by").agg(pl.len(), pl.col("rows").sum())
    assert sorted(slices.rows()) == [("age", 4, ROWS), ("weather", 3, ROWS)]


def copied(rows):
    return pl.concat([rows, rows.head(600).with_columns(pl.col("crash_id") + ROWS)])


@pytest.mark.parametrize(
    ("rows", "flags", "problem"),
    [
        (crashes(), ["--data.split=row"], "shared_crashes"),
        (copied(crashes()), [], "duplicate_records"),
        (crashes().with_columns(ward=pl.col("outcome") == "serious"), ["--data.allow=ward"], "leaking_inputs"),
        (crashes(np.where(crashes()["weather"] == "snow", 0, 3)), [], "slices"),
    ],
)
def test_a_planted_table_fault(audit, tmp_path, rows, flags, problem):
    assert having("problem", audit(table_run(tmp_path, rows, "--data.test_fraction=0.4", *flags))) == {problem}


def test_a_table_without_a_crash_id_is_not_vouched_for(audit, tmp_path):
    found = audit(table_run(tmp_path, crashes().drop("crash_id", "age").head(600)))
    assert having("not_checked", found) == {"shared_crashes", "duplicate_records"}
    assert "no column names the crash" in found["shared_crashes"]["answer"]


def test_smote_before_the_split_finds_skill_in_noise(audit, tmp_path):
    found = audit(table_run(tmp_path, crashes(0)))
    honest, leaky = found["smote"]["evidence"]
    assert having("problem", found) == {"controls"} and found["smote"]["status"] == "info"
    assert honest["auc"] < 0.6 and leaky["auc"] > 0.75


def test_a_table_that_has_changed_and_folders_that_are_refused(audit, refused, clean_table, tmp_path):
    crashes(0).write_csv(tmp_path / "other.csv")
    found = audit(clean_table, "--data.root", tmp_path / "other.csv")
    assert set(found) - having("not_checked", found) == {"controls", "paper_metrics"}
    assert "the data has changed" in found["leaking_inputs"]["answer"]
    assert "inside the run" in refused("audit", clean_table, "--out", clean_table / "audit")
    assert "not a run" in refused("audit", tmp_path)
