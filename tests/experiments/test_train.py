import json
import shutil

import polars as pl
import pytest
import torch
import yaml
from polars.testing import assert_frame_equal

from roadrisk.datamodules.video.simulator import write_dataset
from roadrisk.lightning_modules import checkpoints
from roadrisk.metrics.anticipation_results import score_table
from tests.footage import marked, save

pytestmark = pytest.mark.usefixtures("undrawn")
COLUMNS = ["split", "sample", "video", "group", "time_s", "risk", "accident_s", "onset_s"]


def metrics(run):
    return json.loads((run / "metrics.json").read_text())


def predictions(run):
    return pl.read_parquet(run / "predictions.parquet")


def weights(run):
    return torch.load(run / "checkpoints/last.ckpt", weights_only=True)["state_dict"]


def edited(scenes, folder, edit):
    shutil.copytree(scenes, folder)
    edit(pl.read_csv(folder / "manifest.csv")).write_csv(folder / "manifest.csv")
    return folder


def test_the_run_folder(trained):
    table, result = predictions(trained), metrics(trained)
    assert table.columns[:8] == COLUMNS and set(table["split"]) == {"val", "test"}
    assert table.group_by("sample").len()["len"].unique().to_list() == [30]
    assert {key: value for key, value in result.items() if key != "provenance"} == score_table(table)
    assert set(result["controls"]) == {"constant", "noise", "position_in_video", "position_in_sample"}
    assert result["intervals"]["auc"][0] <= result["test"]["auc"] <= result["intervals"]["auc"][1]
    assert result["test"]["kl"] > 0 and result["controls"]["constant"]["kl"] > 0
    assert checkpoints.load(trained / "checkpoints/best.ckpt").threshold == table["threshold"][0]
    assert result["val"]["auc"] == pytest.approx(pl.read_parquet(trained / "history.parquet")["val/auc"].max())
    page = (trained / "report.html").read_text()
    assert page.count('src="data:image/png') == 4 and "http" not in page.replace("base64,", "\0").split("\0")[0]


def test_its_config_repeats_the_run(cli, trained, tmp_path):
    cli("train", trained / "config.yaml", "--out", tmp_path, "--wandb", "disabled")
    assert_frame_equal(predictions(tmp_path), predictions(trained), check_exact=True)
    assert (tmp_path / "config.yaml").read_text() == (trained / "config.yaml").read_text()


def test_nothing_about_the_test_videos_reaches_the_model(cli, trained, scenes, tmp_path):
    tested = json.loads((trained / "splits.json").read_text())["folds"][0]["test"]
    is_test = pl.col("video").is_in(tested)
    root = edited(
        scenes,
        tmp_path / "data",
        lambda m: m.with_columns(pl.when(is_test).then(pl.col("collision_s") - 0.5).otherwise("collision_s")),
    )
    for seed, name in enumerate(tested):
        save(root / name, marked(60, 30, seed), 10)
    cli("train", trained / "config.yaml", "--data.root", root, "--out", tmp_path / "run", "--wandb", "disabled")
    torch.testing.assert_close(weights(tmp_path / "run"), weights(trained), atol=0, rtol=0)
    assert metrics(tmp_path / "run")["val"] == metrics(trained)["val"]


def test_no_group_is_in_two_splits_and_folds_pool_their_scores(cli, small, scenes, tmp_path):
    root = edited(scenes, tmp_path / "data", lambda m: m.with_columns(group=pl.int_range(pl.len()).shuffle(0) % 12))
    group_of = dict(pl.read_csv(root / "manifest.csv").select("video", "group").iter_rows())
    run = tmp_path / "run"
    cli("train", "ear", "--data.root", root, *small, "--folds", 2, "--out", run)
    for fold in json.loads((run / "splits.json").read_text())["folds"]:
        train, val, test = ({group_of[name] for name in fold[split]} for split in ("train", "val", "test"))
        assert len(train) + len(val) + len(test) == len(train | val | test) == 12
    tested = predictions(run).filter(split="test")
    assert len(tested) == 16 * 30 and set(tested["fold"]) == {1, 2}
    cli("test", run, "--out", tmp_path / "again", "--wandb", "disabled")
    assert_frame_equal(predictions(tmp_path / "again"), tested)


def test_simulated_data_is_the_default_and_says_so(cli, small, tmp_path):
    output = cli("train", "ear", *small, "--data.scenes", 8, "--data.test_fraction", 0, "--out", tmp_path)
    assert "SIMULATED" in output and "SIMULATED" in (tmp_path / "report.html").read_text()
    result = metrics(tmp_path)
    assert result["provenance"]["simulated"] and result["test"] is None and result["val"]["auc"] is not None


def test_two_processes_train_and_report_what_one_computes(cli, installed, small, scenes, tmp_path):
    splits = ["train"] * 9 + ["val"] * 2 + ["test"] * 5
    order = pl.col("collision_s").is_null().cum_count().over(pl.col("collision_s").is_null())
    root = edited(scenes, tmp_path / "data", lambda m: m.sort(order).with_columns(split=pl.Series(splits)))
    command = ["-m", "roadrisk", "train", "ear", "--data.root", root, *small, "--trainer.devices=2"]
    installed.python(*command, "--trainer.max_epochs=2")
    (run,) = (installed.folder / "runs").iterdir()
    cli("test", run, "--out", tmp_path / "one", "--wandb", "disabled")
    two, one = metrics(run), metrics(tmp_path / "one")
    assert (two["provenance"]["processes"], one["provenance"]["processes"], two["counts"]["test"]["samples"]) == (
        2,
        1,
        5,
    )
    assert two["test"] == pytest.approx(one["test"], abs=1e-5)
    assert_frame_equal(predictions(run).filter(split="test"), predictions(tmp_path / "one"), abs_tol=1e-5)


def test_init_starts_from_a_run_and_never_tests_on_what_it_saw(cli, trained, scenes, tmp_path):
    root = edited(scenes, tmp_path / "data", lambda m: m)
    flags = [
        "--model.lr=0",
        "--trainer.max_epochs=1",
        "--trainer.limit_train_batches=1",
        "--wandb=disabled",
        "--seed=5",
    ]
    cli("train", "ear", "--init", trained, "--data.root", root, *flags, "--out", tmp_path / "run")
    new, old = weights(tmp_path / "run"), checkpoints.read(trained / "checkpoints/best.ckpt")["state_dict"]
    del new["reached_lead_s"], old["reached_lead_s"]  # No weight: each validation measures it anew.
    torch.testing.assert_close(new, old)
    assert set(predictions(tmp_path / "run")["video"]) <= set(predictions(trained).filter(split="test")["video"])
    assert yaml.safe_load((tmp_path / "run/config.yaml").read_text())["data"]["size"] == 64


def test_a_user_s_names_stay_text(cli, small, tmp_path):
    write_dataset(root := tmp_path / "data", 8, seed=1)
    with (root / "manifest.csv").open("a") as manifest:
        manifest.write("<script>alert(1)</script>.mp4,,,,\n")
    (root / "videos").rename(root / "$_frac$")
    (root / "manifest.csv").write_text((root / "manifest.csv").read_text().replace("videos/", "$_frac$/"))
    cli("train", "ear", "--data.root", root, *small, "--data.skip_bad", "true", "--out", tmp_path / "run")
    page = (tmp_path / "run/report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert list(metrics(tmp_path / "run")["provenance"]["skipped"].values()) == ["absent"]


def test_a_moved_run_tests_without_changing_or_needing_bert(cli, trained, tmp_path):
    run = shutil.copytree(trained, tmp_path / "moved")
    checkpoint = checkpoints.read(run / "checkpoints/best.ckpt")
    checkpoint["roadrisk"]["options"]["text_model"] = "not/here"
    torch.save(checkpoint, run / "checkpoints/best.ckpt")
    before = {path: path.stat().st_mtime_ns for path in run.rglob("*")}
    cli("test", run, "--out", tmp_path / "out", "--wandb", "disabled")
    assert metrics(tmp_path / "out")["test"] == metrics(trained)["test"]
    assert {path: path.stat().st_mtime_ns for path in run.rglob("*")} == before


def test_text_is_withheld_unless_asked_for(cli, trained, scenes, tmp_path):
    root = edited(scenes, tmp_path / "data", lambda m: m.with_columns(text=pl.lit("a truck at dusk")))
    for name, flags in (("without", []), ("with", ["--data.text", "true"])):
        cli("test", trained, "--data.root", root, *flags, "--out", tmp_path / name, "--wandb", "disabled")
    risk = predictions(trained).filter(split="test")["risk"]
    assert predictions(tmp_path / "without")["risk"].equals(risk)  # Its training videos were known by their bytes.
    assert not predictions(tmp_path / "with")["risk"].equals(risk)


def test_accident_free_footage_gives_a_false_alarm_rate(cli, trained, tmp_path):
    save(tmp_path / "data/drive.mp4", marked(7000), 50)
    (tmp_path / "data/manifest.csv").write_text("video,collision_s\ndrive.mp4,\n")
    cli("test", trained, "--data.root", tmp_path / "data", "--out", tmp_path / "out", "--wandb", "disabled")
    result = metrics(tmp_path / "out")
    assert result["test"]["auc"] is None and result["test"]["normal_hours"] == pytest.approx(140 / 3600)
    # Every window of a still picture is the same, across the seam between two segments too.
    assert predictions(tmp_path / "out")["risk"][30:].std() < 1e-3


def test_a_limit_on_steps_still_gives_a_whole_run(cli, small, scenes, tmp_path):
    cli("train", "ear", "--data.root", scenes, *small, "--trainer.max_steps=1", "--out", tmp_path)
    assert metrics(tmp_path)["test"]["auc"] is not None


def test_another_folder_shares_the_run_s_groups_but_not_its_frame_rate(cli, refused, small, tmp_path):
    for folder in ("a", "b"):
        for i in range(6):
            save(tmp_path / folder / f"{folder}{i}", marked(40, 35, seed=i + 10 * (folder == "b")))
        rows = "".join(f"{folder}{i},3.5,drive{i}\n" for i in range(6))
        (tmp_path / folder / "manifest.csv").write_text("video,collision_s,group\n" + rows)
    run = tmp_path / "run"
    cli("train", "ear", "--data.root", tmp_path / "a", "--data.fps=10", *small, "--out", run)
    other = ["test", run, "--data.root", tmp_path / "b", "--wandb=disabled", "--out", tmp_path / "out"]
    assert "--data.fps" in refused(*other)
    cli(*other, "--data.fps=10")
    assert set(predictions(tmp_path / "out")["group"]) == set(predictions(run).filter(split="test")["group"])


def test_loader_processes_change_nothing(cli, trained, tmp_path):
    cli("train", trained / "config.yaml", "--data.workers=2", "--out", tmp_path, "--wandb=disabled")
    assert_frame_equal(predictions(tmp_path), predictions(trained), check_exact=True)
