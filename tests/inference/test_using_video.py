"""predict, streams, calibrate and export."""

import json
import os
import shutil
import signal

import av
import cv2
import numpy as np
import onnxruntime
import polars as pl
import pytest
import torch

import roadrisk
from roadrisk.cli.main import main
from roadrisk.datamodules.video.encoding import Encoder
from roadrisk.datamodules.video.simulator import make_scene, render
from roadrisk.inference.video.calibration import lowest_threshold
from roadrisk.metrics.anticipation import count_alarms
from tests import tiny_models as tiny
from tests.footage import encode, save, save_paused


def drive(seconds, fps=10, scene=0):
    return [render(make_scene(3, scene + int(i / fps // 6)), i / fps % 6) for i in range(round(seconds * fps))]


def decoded(path):
    with av.open(path) as container:
        return [(frame.to_ndarray(format="rgb24"), frame.time) for frame in container.decode(video=0)]


def streamed(model, frames):
    stream = model.stream()
    return [score for frame, time_s in frames for score in stream.push(frame, time_s)] + stream.close()


def by_onnx(folder, frames):
    """As a caller would, from model.json alone."""
    about, session = (
        json.loads((folder / "model.json").read_bytes()),
        onnxruntime.InferenceSession(folder / "model.onnx"),
    )
    state = {
        name: np.zeros(about["inputs"][name]["shape"], about["inputs"][name]["type"]) for name in ("memory", "seen")
    }
    before = None
    for tick in np.arange(0, frames[-1][1] + 1e-3, 1 / about["rate"]):
        frame = [frame for frame, time_s in frames if time_s <= tick + 1e-3][-1]
        frame = cv2.resize(frame, (about["size"],) * 2, interpolation=cv2.INTER_AREA)
        frame = cv2.bilateralFilter(frame, **about["bilateral"]) if about["bilateral"] else frame
        if about["inputs"]["frame"]["shape"][-1] == 7:
            now, planes = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY), np.zeros((*frame.shape[:2], 4))
            if before is not None:
                back = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST).calc(now, before, None)
                how = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
                warped = cv2.remap(before, back, None, how, borderMode=cv2.BORDER_REPLICATE)
                changes = [cv2.absdiff(now, old) // 2 for old in (warped, before)]
                planes = np.dstack([-20 * np.arcsinh(back / 0.25), *changes])
            frame, before = np.dstack([frame, np.rint(128 + planes).clip(0, 255)]).astype(np.uint8), now
        outputs = dict(zip(about["outputs"], session.run(None, {"frame": frame[None]} | state), strict=True))
        state = {name: outputs[f"next_{name}"] for name in state}
        yield outputs["risk"].item(), outputs["threshold"].item()


def train_briefly(recipe, folder, small_flags, scenes, *more):
    flags = [f"--data.root={scenes}", *small_flags[recipe], "--trainer.max_epochs=3", f"--out={folder / 'run'}"]
    assert main(["train", recipe, *flags, *more]) == 0
    return folder / "run"


@pytest.fixture(scope="module")
def looming_run(tmp_path_factory, small_flags, scenes):
    return train_briefly("looming", tmp_path_factory.mktemp("looming"), small_flags, scenes)


@pytest.fixture(scope="module")
def dsa_run(tmp_path_factory, small_flags, scenes):
    more = "--model.adalea=true", "--data.window_s=1"
    return train_briefly("dsa-rnn", tmp_path_factory.mktemp("dsa"), small_flags, scenes, *more)


def test_adalea_takes_its_lead_time_from_validation(dsa_run):
    reached = torch.load(dsa_run / "checkpoints/best.ckpt")["state_dict"]["reached_lead_s"]
    assert reached == pytest.approx(json.loads((dsa_run / "metrics.json").read_bytes())["val"]["lead_s_at_10pct"])


def test_each_of_loomings_alarms_has_a_time_to_collision(looming_run, cli, tmp_path):
    cli("predict", looming_run, save(tmp_path / "a.mp4", drive(18), 10), "--out", tmp_path / "out", "--preview=false")
    scores = pl.read_csv(tmp_path / "out/scores.csv")
    assert scores["alarm"].any() and scores["ttc_s"].is_not_null().equals(scores["alarm"])
    assert scores["ttc_s"].drop_nulls().is_between(0.25, 1.75).all()
    alert = json.loads((tmp_path / "out/alerts.jsonl").read_text().splitlines()[0])
    assert alert["ttc_s"] == pytest.approx(scores.filter("alarm")["ttc_s"][0])
    assert alert["text"] == f"Risk of a collision in about {alert['ttc_s']:.1f} s"


@pytest.mark.parametrize("fixture", ["trained", "camera_run", "looming_run", "dsa_run"])
def test_the_test_loop_predict_a_stream_and_onnx_agree(fixture, request, cli, tmp_path):
    run, video = request.getfixturevalue(fixture), save(tmp_path / "data/a.mp4", drive(13), 10)
    (tmp_path / "data/manifest.csv").write_text("video,collision_s\na.mp4,9\n")
    cli("test", run, "--data.root", tmp_path / "data", "--wandb=disabled", "--out", tmp_path / "test")
    cli("predict", run, video, "--out", tmp_path / "predicted")
    cli("export", run, "--out", tmp_path / "onnx")
    tested, predicted = (
        pl.read_parquet(tmp_path / "test/predictions.parquet"),
        pl.read_csv(tmp_path / "predicted/scores.csv"),
    )
    assert predicted.columns == ["video", "time_s", "risk", "threshold", "alarm", *["ttc_s"] * ("ttc_s" in tested)]
    assert predicted["time_s"].to_list() == tested["time_s"].to_list() and tested["risk"].std() > 1e-4
    frames, expected = decoded(video), predicted["risk", "threshold"].to_numpy()
    live = [(score.risk, score.threshold) for score in streamed(roadrisk.load(run), frames)]
    for other in (tested["risk", "threshold"], live, list(by_onnx(tmp_path / "onnx", frames))):
        np.testing.assert_allclose(other, expected, atol=1e-4)
    assert b"lightning_modules" not in (tmp_path / "onnx/model.onnx").read_bytes()


def test_a_stream_takes_uneven_frames_gaps_and_a_reused_buffer(camera_run, tmp_path):
    model, times_ms = roadrisk.load(camera_run), np.cumsum([0, *np.random.default_rng(0).integers(20, 450, 29)])
    video = encode(tmp_path / "uneven.mkv", drive(3), times_ms)
    frames, buffer, predicted = decoded(video), np.zeros((180, 320, 3), np.uint8), model.predict(video)
    scores = streamed(model, ((np.copyto(buffer, frame) or buffer, 1.7e9 + time_s) for frame, time_s in frames))
    count = int(times_ms[-1] / 200)
    np.testing.assert_allclose([score.risk for score in scores[:count]], predicted["risk"][:count], atol=1e-5)
    np.testing.assert_allclose(
        [score.time_s - 1.7e9 for score in scores[:count]], predicted["time_s"][:count], atol=1e-5
    )
    stream = model.stream()
    assert len(stream.push(buffer, 0)) == 1 and len(stream.push(buffer, 86_400)) == 1
    for frame, time_s in ((buffer, 5), (buffer, np.nan), (buffer, None), (buffer[..., 0], 1e6), (buffer / 255, 1e6)):
        with pytest.raises(roadrisk.UserError):
            stream.push(frame, time_s)


def test_files_as_they_come(camera_run, cli, tmp_path):
    folder, frames, times_ms = tmp_path / "card", drive(4), range(0, 4000, 100)
    (folder / "day 2").mkdir(parents=True)
    encode(folder / "h264.mp4", frames, times_ms)
    encode(folder / "day 2/H265.MOV", frames, times_ms, "libx265")
    encode(folder / "mjpeg.avi", frames, times_ms, "mjpeg")
    encode(folder / "phone.mp4", [np.rot90(frame) for frame in frames], times_ms, rotation=-90)
    encode(folder / "=tall <b>.mp4", [frame[:, :38] for frame in frames], times_ms)
    save(folder / "stills", frames)
    whole = encode(tmp_path / "whole.mp4", frames, times_ms, movflags="faststart").read_bytes()
    (folder / "cut.mp4").write_bytes(whole[: len(whole) * 3 // 4])
    (folder / "no-index.mp4").write_bytes((folder / "h264.mp4").read_bytes()[:-2000])
    (folder / "notes.txt").touch()
    cli("predict", camera_run, folder, "--data.fps=10", "--render", "--out", out := tmp_path / "out")
    risks = {name: rows["risk"].to_numpy() for (name,), rows in pl.read_csv(out / "scores.csv").group_by("video")}
    assert 2 < len(risks.pop("cut.mp4")) < 20 and {len(risk) for risk in risks.values()} == {20}
    assert set(risks) == {"h264.mp4", "day 2/H265.MOV", "mjpeg.avi", "phone.mp4", "'=tall <b>.mp4", "stills"}
    summary = json.loads((out / "summary.json").read_bytes())
    assert list(summary["unreadable"]) == ["no-index.mp4"] and "cut.mp4: cut off after" in " ".join(summary["notes"])
    upright = decoded(next(out.glob("preview/*phone.mp4")))
    assert np.abs(upright[0][0].astype(int) - frames[0]).mean() < 8 and upright[-1][1] == pytest.approx(3.9)
    assert len(decoded(next(out.glob("rendered/*h264.mp4")))) == 40
    assert len(list(out.glob("*/*"))) == 2 * 7


def test_clocks_that_jump_and_frames_that_are_lost(camera_run, cli, tmp_path):
    folder, frames, times_ms = tmp_path / "card", drive(2), list(range(0, 2000, 100))
    folder.mkdir()
    (folder / "joined.ts").write_bytes(encode(tmp_path / "one.ts", frames, times_ms).read_bytes() * 3)
    encode(folder / "parked.mkv", frames * 2, times_ms + [600_000 + time_ms for time_ms in times_ms])
    (save(folder / "stills", frames) / "0019.png").write_bytes(b"")
    with Encoder(folder / "colours.mp4", 10, {"x264-params": "colormatrix=YCgCo"}) as encoder:
        encoder.write(frames[0])
    cli("predict", camera_run, folder, "--data.fps=10", "--out", out := tmp_path / "out")
    scores, summary = pl.read_csv(out / "scores.csv"), json.loads((out / "summary.json").read_bytes())
    counts = dict(scores["video"].value_counts().iter_rows())
    assert counts == {"joined.ts": 30, "parked.mkv": 10 + 10, "stills": 10}
    assert scores.filter(video="parked.mkv")["time_s"][-10] == 600 and list(summary["unreadable"]) == ["colours.mp4"]
    assert [note.split(":")[0] for note in summary["notes"]] == ["joined.ts", "parked.mkv", "stills"]
    shown = [time_s for _, time_s in decoded(next(out.glob("preview/*parked.mp4")))]
    assert len(shown) == 40 and shown[-1] == pytest.approx(601.9)


def test_a_gap_changes_nothing_but_the_times(looming_run, cli, tmp_path, no_pictures):
    model, frames, found = roadrisk.load(looming_run), drive(8), []
    for gap_ms in (0, 300_000):
        crash = save(tmp_path / f"{gap_ms}/crash.mp4", frames[:50], 10)
        video = save_paused(crash.with_name("drive.ts"), frames, 43, gap_ms)
        crash.with_name("manifest.csv").write_text("video,collision_s\ndrive.ts,\ncrash.mp4,4.5\n")
        cli(
            "test",
            looming_run,
            "--data.root",
            crash.parent,
            "--wandb=disabled",
            "--out",
            out := tmp_path / f"o{gap_ms}",
        )
        tested = pl.read_parquet(out / "predictions.parquet").filter(video="drive.ts")["time_s", "risk"]
        live = [(score.time_s, score.risk) for score in streamed(model, decoded(video))]
        assert tested["time_s"][21:23].to_list() == pytest.approx([4.2, 4.4 + gap_ms / 1000])
        for other in (model.predict(video)["time_s", "risk"], np.subtract(live, [live[0][0], 0])):
            np.testing.assert_allclose(other, tested, atol=1e-4)
        found.append(json.loads((out / "metrics.json").read_bytes())["test"])
    for name in ("auc", "auc_matched", "false_alarms_per_hour", "normal_hours"):
        assert found[1][name] == pytest.approx(found[0][name])


def test_a_run_with_folds_gives_the_mean_and_calibrates_each_model(small_camera, scenes, cli, tmp_path):
    run, video = tmp_path / "run", save(tmp_path / "data/a.mp4", drive(40, 5), 5)
    (tmp_path / "data/manifest.csv").write_text("video,collision_s\na.mp4,\n")
    cli("train", "camera", f"--data.root={scenes}", *small_camera, "--folds=2", "--out", run)
    cli("test", run, "--data.root", video.parent, "--wandb=disabled", "--out", tmp_path / "test")
    with torch.inference_mode():
        model = roadrisk.load(run)
    tested = pl.read_parquet(tmp_path / "test/predictions.parquet")["risk", "threshold"]
    np.testing.assert_allclose(model.predict(video)["risk", "threshold"], tested, atol=1e-4)

    cli("calibrate", run, video, "--false-alarms-per-hour=300", "--out", tmp_path / "new")
    before, after = (pl.read_parquet(folder / "predictions.parquet") for folder in (run, tmp_path / "new"))
    for fold, module in enumerate(list(model.modules), 1):
        odds = [(t := table.filter(fold=fold)["threshold"][0]) / (1 - t) for table in (before, after)]
        module.threshold, model.modules = odds[1] / (odds[0] + odds[1]), [module]
        assert 0 < count_alarms(model.predict(video).filter("alarm"), 0.2) <= 3


def test_mistakes_leave_nothing_behind(camera_run, refused, tmp_path):
    (tmp_path / "bad.mp4").write_text("no video")
    stills, out = save(tmp_path / "stills", drive(0.3)), ["--out", tmp_path / "out"]
    assert "bad.mp4: corrupt" in refused("predict", camera_run, tmp_path / "bad.mp4", *out)
    assert "--data.fps" in refused("predict", camera_run, stills, *out)
    assert "no such file" in refused("predict", camera_run, tmp_path / "absent", *out)
    assert "not a run" in refused("predict", tmp_path, stills, *out)
    assert "--alerts geo" in refused("predict", camera_run, stills, "--geo.fov_deg=60", *out)
    assert "RUN INPUT" in refused("predict", camera_run, *out)
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def calibrated(camera_run, tmp_path_factory):
    """Accident-free footage, a run that is calibrated on it, and that run's results there."""
    folder = tmp_path_factory.mktemp("calibrated")
    for name, scene in (("<img src=x onerror=alert(1)>.mp4", 0), ("b.mp4", 9)):
        save(folder / "footage" / name, drive(30, 5, scene), 5)
    run, footage = str(folder / "run"), str(folder / "footage")
    assert main(["calibrate", str(camera_run), footage, "--false-alarms-per-hour=360", "--out", run]) == 0
    assert main(["predict", run, footage, "--out", str(folder / "out")]) == 0
    return folder


def test_calibration_meets_the_rate_and_gives_a_whole_run(calibrated, camera_run, refused):
    scores, metrics = (
        pl.read_csv(calibrated / "out/scores.csv"),
        json.loads((calibrated / "run/metrics.json").read_bytes()),
    )
    assert 0 < count_alarms(scores.filter("alarm"), 0.2) == metrics["provenance"]["calibration"]["alarms"] <= 6
    old, new = (pl.read_parquet(run / "predictions.parquet") for run in (camera_run, calibrated / "run"))
    assert old["risk"].equals(new["risk"]) and old["threshold"].arg_sort().equals(new["threshold"].arg_sort())
    message = refused("calibrate", camera_run, calibrated / "footage", "--false-alarms-per-hour=1")
    assert "Too little footage" in message and "60.0 minutes" in message


def test_calibration_leaves_out_the_videos_that_trained_the_model(
    calibrated, camera_run, scenes, cli, tmp_path, no_pictures
):
    footage = shutil.copytree(calibrated / "footage", tmp_path / "footage")
    shutil.copy(scenes / json.loads((camera_run / "splits.json").read_bytes())["folds"][0]["train"][0], footage)
    cli("calibrate", camera_run, footage, "--false-alarms-per-hour=360", "--out", tmp_path / "run")
    new, old = (json.loads((folder / "run/metrics.json").read_bytes()) for folder in (tmp_path, calibrated))
    assert new["provenance"]["calibration"] == old["provenance"]["calibration"]


def test_the_lowest_threshold_equals_a_search_from_the_top():
    level = np.convolve(np.random.default_rng(0).random(3000), np.ones(9) / 9, "valid")
    levels = pl.DataFrame({"video": "a", "time_s": np.arange(len(level)) / 5, "level": level})
    for allowed in (1, 4, 12):
        threshold, alarms = lowest_threshold(levels, 0.2, allowed)
        next_lower = levels.filter(pl.col("level") >= level[level < threshold].max())
        assert alarms == allowed and count_alarms(next_lower, 0.2) > allowed
    with pytest.raises(roadrisk.UserError, match="highest score"):
        lowest_threshold(levels.with_columns(level=1.0), 0.2, 3)


def test_an_alert_is_an_event_and_a_stream_finds_the_same(calibrated):
    alerts = [json.loads(line) for line in (calibrated / "out/alerts.jsonl").read_text().splitlines()]
    alarms = pl.read_csv(calibrated / "out/scores.csv").filter("alarm")
    firsts = alarms.filter((pl.col("time_s").diff().over("video").round(3) > 2).fill_null(True))
    assert [(alert["video"], alert["start_s"]) for alert in alerts] == firsts["video", "time_s"].rows()
    name, heard = alerts[0]["video"], []
    with roadrisk.load(calibrated / "run").stream(on_alert=heard.append) as stream:
        for frame, time_s in decoded(calibrated / "footage" / name):
            stream.push(frame, time_s)
    assert [(a.start_s, a.end_s) for a in heard] == [(a["start_s"], a["end_s"]) for a in alerts if a["video"] == name]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_plays_ranks_and_jumps(calibrated):
    from playwright.sync_api import sync_playwright

    peaks = pl.read_csv(calibrated / "out/scores.csv").group_by("video").agg(pl.col("risk").max())
    last = json.loads((calibrated / "out/alerts.jsonl").read_text().splitlines()[-1])
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((calibrated / "out/report.html").as_uri())
        assert (
            page.locator("#videos button").all_inner_texts() == peaks.sort("risk", descending=True)["video"].to_list()
        )
        page.get_by_role("button", name=last["video"], exact=True).click()
        page.locator("#alerts tr").last.click()
        page.wait_for_function("player.readyState >= 2 && !player.seeking")
        assert page.evaluate("[player.currentTime, player.duration]") == pytest.approx([last["start_s"], 30], abs=0.07)
        page.evaluate("player.play()")
        page.wait_for_function(f"player.currentTime > {last['start_s'] + 0.1}")
        assert page.locator("img").count() == 0 and errors == []


def test_geo_alerts_reach_the_results_and_never_hold_up_a_stream(calibrated, cli, tmp_path):
    geo = {"detector": str(tiny.save(tmp_path, tiny.detr)), "segmenter": None, "language_model": None, "min_score": 0}
    first = json.loads((calibrated / "out/alerts.jsonl").read_text().splitlines()[0])
    flags, video = [f"--geo.{key}={json.dumps(value)}".replace('"', "") for key, value in geo.items()], first["video"]
    cli(
        "predict", calibrated / "run", calibrated / "footage" / video, "--alerts=geo", *flags, "--out", tmp_path / "out"
    )
    alerts = [json.loads(line) for line in (tmp_path / "out/alerts.jsonl").read_text().splitlines()]
    assert all(alert["text"].startswith("Car ") and alert["distance_m"] > 0 for alert in alerts)

    heard = []
    with roadrisk.load(calibrated / "run").stream("geo", heard.append, **geo) as stream:
        (worker,) = stream.worker.pool._processes
        os.kill(worker, signal.SIGSTOP)
        try:
            scores = [score for frame in decoded(calibrated / "footage" / video) for score in stream.push(*frame)]
            assert len(scores) == 150 and not any(alert.geo for alert in heard)
        finally:
            os.kill(worker, signal.SIGCONT)
    assert len(heard) == len(alerts) and min(heard, key=lambda alert: alert.start_s).text == alerts[0]["text"]
