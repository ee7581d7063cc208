import json
import shutil

import numpy as np
import polars as pl
import pytest

from roadrisk.core.errors import UserError
from roadrisk.datamodules.source import find_source
from roadrisk.datamodules.video.batches import ScoringSet, TrainingSet
from roadrisk.datamodules.video.corpus import prepare
from roadrisk.datamodules.video.lotvs.annotations import align, mismatches, read_windows
from roadrisk.datamodules.video.lotvs.folders import VideoId
from roadrisk.datamodules.video.records import Event, ListedWindow
from roadrisk.datamodules.video.windows import WindowDraw, samples
from tests import layouts
from tests.footage import is_marked, marked, save


@pytest.fixture(scope="module")
def laid_out(tmp_path_factory):
    made = {}
    return lambda layout: (
        made.get(layout) or made.setdefault(layout, layout(tmp_path_factory.mktemp(layout.__name__) / "set"))
    )


def source_of(options, **more):
    options = dict(options)
    return find_source(options.pop("dataset"))(**options | {"size": 32, "augment": False} | more)


def corpus_of(options, **more):
    source = source_of(options, **more)
    return prepare(source, source.read(0))


def flags(options):
    return [f"--{'' if key == 'dataset' else 'data.'}{key}={value}" for key, value in options.items()]


@pytest.mark.parametrize("rate", [5, 30])
@pytest.mark.parametrize("layout", layouts.LAYOUTS)
def test_the_mark_is_at_the_accident_time_of_the_batch(laid_out, layout, rate):
    source, videos = source_of(laid_out(layout), rate=rate), corpus_of(laid_out(layout), rate=rate).videos
    assert len(videos) == len(layouts.CLIPS)
    spans = [*samples(videos), *WindowDraw(videos, source.frames).draw(np.random.default_rng(0))]
    reached = set()
    for span in spans:
        batch = TrainingSet(videos, source)[[(span, 0)]]
        assert np.array_equal(is_marked(batch.frames), batch.lead_s.numpy() <= 0)
        reached |= {span.video} if (batch.lead_s == 0).any() else set()
        assert span.text == ("" if layout is layouts.dada_small else layouts.TEXT)
    assert len(reached) == len(videos)


@pytest.mark.parametrize("layout", layouts.LAYOUTS)
def test_the_mark_is_at_the_accident_time_of_the_predictions(cli, small, laid_out, layout, tmp_path):
    """A model that only reports the mark shows which frame each row of the table was scored on."""
    (tmp_path / "mark.yaml").write_text("architecture: tests.mark_detector.MarkDetector")
    general = [flag for flag in small if not flag.startswith("--model")]
    cli(
        "train", tmp_path / "mark.yaml", *general, *flags(laid_out(layout)), "--data.size=32", "--out", tmp_path / "run"
    )
    table = pl.read_parquet(tmp_path / "run/predictions.parquet")
    at_or_after = (table["time_s"] >= table["accident_s"]).fill_null(False)
    assert (table["risk"] > 0.5).equals(at_or_after) and at_or_after.any()


@pytest.mark.parametrize(
    ("layout", "gaze", "fixations"),
    [(layouts.mini, 4, 0), (layouts.mini_with_dada, 6, 0), (layouts.dada_61, 6, 6), (layouts.dada_small, 6, 6)],
)
def test_gaze_and_fixations(laid_out, layout, gaze, fixations):
    videos = corpus_of(laid_out(layout)).videos
    assert [sum(kind in video.entries for video in videos) for kind in ("gaze", "fixations")] == [gaze, fixations]
    maps, points = videos[0].gaze(30, 31)[0], videos[0].fixations(30, 31)[0]
    assert np.argwhere(maps > 127).mean(axis=0) == pytest.approx([15.5, 47.5], abs=0.5)
    assert np.argwhere(points).mean(axis=0) == pytest.approx([15.5, 47.5], abs=1)


def test_a_video_in_two_official_splits_is_only_tested(laid_out):
    splits = [video.record.split for video in corpus_of(laid_out(layouts.dada_54_frames)).videos]
    assert splits == ["train"] * 3 + ["val"] + ["test"] * 2


def test_overlapping_windows_encode_each_frame_once(laid_out):
    options = laid_out(layouts.mini)
    data = ScoringSet(corpus_of(options).videos[:1], source_of(options))
    (batch,) = (data[i] for i in range(len(data)))
    assert [stop - start for start, stop in batch.spans] == [25] * 4 and len(batch.frames) == 29
    assert len({span.sample for span in data.segments[0].spans}) == 4


@pytest.mark.parametrize("recipe", ["ear", "lotvs-cap"])
def test_the_paper_protocol(cli, small, laid_out, recipe, tmp_path):
    output = cli(
        "train", recipe, *small, *flags(laid_out(layouts.mini_with_dada)), "--protocol=paper", "--out", tmp_path
    )
    result, table = (
        json.loads((tmp_path / "metrics.json").read_text()),
        pl.read_parquet(tmp_path / "predictions.parquet"),
    )
    assert "PAPER PROTOCOL" in output and "PAPER PROTOCOL" in (tmp_path / "report.html").read_text()
    assert set(table["threshold"]) == {0.5} and result["provenance"]["text_given"] and result["test"]["kl"] > 0
    assert result["paper"]["controls"]["constant"]["ap"] == 0.75
    cli("test", tmp_path, "--out", tmp_path.with_name(f"again-{recipe}"), "--wandb=disabled")
    assert json.loads((tmp_path.with_name(f"again-{recipe}") / "metrics.json").read_text())["test"] == result["test"]


def test_a_test_across_datasets_that_can_overlap_says_so(cli, small, laid_out, tmp_path):
    cli("train", "lotvs-cap", *small, *flags(laid_out(layouts.mini)), "--out", tmp_path / "run")
    for layout, warned in ((layouts.cap_data, True), (layouts.dada_61, True), (layouts.dada_small, False)):
        out = tmp_path / layout.__name__
        cli("test", tmp_path / "run", *flags(laid_out(layout)), "--out", out, "--wandb=disabled")
        notes = json.loads((out / "metrics.json").read_text())["provenance"]["notes"]
        assert any("OVERLAP" in note for note in notes) == warned == ("OVERLAP" in (out / "report.html").read_text())


def test_a_length_that_differs_from_the_sheet_stops_the_run(laid_out, tmp_path):
    root = shutil.copytree(laid_out(layouts.cap_data)["root"], tmp_path / "set")
    (root / "CAP-DATA/1-10/1/009100/images/000200.jpg").unlink()
    with pytest.raises(UserError, match="1/009100: 199 frames, but 200 in the sheet"):
        corpus_of({"dataset": "cap", "root": root})


def test_the_two_numberings_are_never_mixed(laid_out, tmp_path):
    with pytest.raises(UserError, match="61-type release"):
        corpus_of(laid_out(layouts.mini_with_dada), dada=laid_out(layouts.dada_61)["root"])
    options = layouts.dada_54_videos(tmp_path / "set")
    save(tmp_path / "set/57/001/images", marked(3))
    with pytest.raises(UserError, match="57/001 exists only in the 61-type release"):
        corpus_of(options)


def test_mini_refuses_a_video_longer_than_its_lists_were_made_from(tmp_path):
    options = layouts.mini_with_dada(tmp_path)
    save(tmp_path / "dada/videos/images_1_002.avi", marked(451))
    save(tmp_path / "dada/maps/maps_1_002.avi", layouts.gaze(451))
    with pytest.raises(UserError, match="1/002: over 450 frames"):
        corpus_of(options)
    assert len(corpus_of(options, long_videos="as_listed").videos) == 6


@pytest.mark.parametrize("seed", range(5))
def test_the_join_survives_renumbering_and_never_guesses(seed):
    """Types renamed, videos dropped and lengths misrecorded, with lengths that often coincide."""
    rng, counts, totals, truth = np.random.default_rng(seed), {}, {}, {}
    for old_type, new_type in ((5, 5), (10, 10), (28, 37), (34, 43), (40, 50)):
        dropped = set(rng.choice(80, 2))
        for number in range(80):
            video, row = (VideoId(old_type, number), VideoId(new_type, number - sum(d < number for d in dropped)))
            counts[video] = int(rng.integers(150, 450))
            if number not in dropped:
                truth[video], totals[row] = row, counts[video] + (rng.random() < 0.02)
    found = align(counts, totals)
    assert found.items() <= truth.items() and len(found) > 0.93 * len(truth)


def test_an_equal_length_under_the_same_id_can_still_be_another_video():
    lengths = [200, 210, 210, 230, 240]
    counts = {VideoId(5, 2 + i): n for i, n in enumerate(lengths)}
    totals = {VideoId(5, 1 + i): n for i, n in enumerate(lengths)}
    assert "the sheet's 5/002" in mismatches(counts, totals)[VideoId(5, 3)]
    assert align({VideoId(5, 3): 210}, totals) == {}


def test_mini_pairs_with_the_small_release_though_it_repeats_a_video(laid_out, tmp_path):
    small = shutil.copytree(laid_out(layouts.dada_small)["root"], tmp_path / "small")
    shutil.copy(small / "testing/rgb_videos/5/004.avi", small / "validation/rgb_videos/5")
    videos = corpus_of(laid_out(layouts.mini_with_dada), dada=small).videos
    assert [set(video.entries) for video in videos] == [{"frames", "gaze", "fixations"}] * 6


def test_old_frames_without_their_lists_are_still_known_as_old(tmp_path):
    options = layouts.dada_54_frames(tmp_path / "set")
    for path in options["root"].glob("*.json"):
        path.unlink()
    found = [(video.record.name, video.record.events[0].accident_s) for video in corpus_of(options).videos]
    assert found == [(name, accident / 30) for name, _, accident in layouts.CLIPS]


def test_mini_refuses_a_folder_that_lacks_its_first_frames(laid_out, tmp_path):
    root = shutil.copytree(laid_out(layouts.mini)["root"], tmp_path / "set")
    for frame in range(3):
        (root / f"testing/rgb_videos/5/004/004_frame_{frame}.jpg").unlink()
    with pytest.raises(UserError, match="5/004: its frames start at 004_frame_3"):
        corpus_of({"dataset": "cap", "root": root})


@pytest.mark.parametrize("line", ["{},a car", '"{}","a car"', "{};a car;", "{}\ta car\n,,"])
def test_a_list_that_a_spreadsheet_saved(tmp_path, line):
    (tmp_path / "list.txt").write_text(line.format("1/002 1 0 149 135"))
    assert read_windows(tmp_path / "list.txt", 30) == {VideoId(1, 2): [ListedWindow(0, 5, Event(4.5), "a car")]}
