import json
import shutil

import numpy as np
import polars as pl
import pytest

from roadrisk.cli.train import configure
from roadrisk.core.errors import UserError
from roadrisk.core.registry import public_names
from roadrisk.datamodules.source import find_source
from roadrisk.datamodules.video.corpus import list_problems, prepare
from roadrisk.datamodules.video.partition import assign_splits
from roadrisk.datamodules.video.readers.ccd import Ccd
from roadrisk.datamodules.video.records import Event
from tests.footage import is_marked, marked, save
from tests.public_layouts import WRITERS

NEW = ["ccd", "dad", "a3d", "nexar"]
QUICK = ["--data.size=32", "--trainer.max_epochs=1", "--trainer.limit_train_batches=1", "--trainer.accelerator=cpu"]


@pytest.fixture(scope="module")
def copy_of(tmp_path_factory):
    """A dataset's folder, written once. Tests must not change it."""
    top = tmp_path_factory.mktemp("public")

    def folder(name):
        if not (top / name).exists():
            WRITERS[name](top / name)
        return top / name

    return folder


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("roadrisk.reports.anticipation_figures.draw", lambda *args, **kwargs: {})


@pytest.fixture
def train(cli, copy_of, tmp_path):
    def run(name, *flags):
        (tmp_path / "mark.yaml").write_text("architecture: tests.mark_detector.MarkDetector")
        data = [f"--dataset={name}", f"--data.root={copy_of(name)}", *flags]
        cli("train", tmp_path / "mark.yaml", *data, *QUICK, "--wandb=disabled", "--out", tmp_path / "run")
        return tmp_path / "run"

    return run


def read(name, root, **options):
    return find_source(name)(root=root, **options).read(0)


def facts(catalog):
    return [(r.name, r.group, r.split, r.fps, [(e.accident_s, e.onset_s) for e in r.events]) for r in catalog.records]


def notes(run):
    return " ".join(json.loads((run / "metrics.json").read_text())["provenance"]["notes"])


def scored(run):
    return pl.read_parquet(run / "predictions.parquet").filter(split="test")


def test_every_video_reader_has_a_writer(cli, tmp_path):
    assert set(WRITERS) == set(public_names(["roadrisk.datamodules.video.readers"])) - {"simulated"}
    for name in WRITERS.keys() - NEW:
        assert json.loads(cli("data", name, *WRITERS[name](tmp_path / name)[1:], "--json"))["missing"] == 0


@pytest.mark.parametrize("name", NEW)
def test_the_mark_is_at_the_accident_time_of_the_predictions(train, name):
    run = train(name)
    table = pl.read_parquet(run / "predictions.parquet")
    at_or_after = (table["time_s"] >= table["accident_s"]).fill_null(False)
    assert (table["risk"] > 0.5).equals(at_or_after) and at_or_after.any()
    assert ("stands in" in notes(run)) == (name in ("a3d", "nexar")) and "obtain" not in notes(run)


@pytest.mark.parametrize(
    ("name", "suffix", "conventional", "fps"),
    [("ccd", "", True, 10), ("dad", "", False, 25), ("dad", ".mp4", True, 20), ("a3d", ".mp4", False, 10),
     ("a3d", "", True, 20), ("nexar", "", True, 30)],
)  # fmt: skip
def test_the_accident_is_on_its_very_frame_in_files_and_folders(tmp_path, name, suffix, conventional, fps):
    WRITERS[name](tmp_path, suffix)
    source = find_source(name)(root=tmp_path, conventional=conventional, rate=fps, size=32)
    for video in prepare(source, source.read(0)).videos:
        frames = np.flatnonzero(is_marked(video.frames(0, video.count)))[:1]
        assert [event.accident_s for event in video.record.events] == pytest.approx(frames / fps, abs=1e-3)
        assert video.record.text == "" and video.record.fps == fps


@pytest.mark.parametrize(
    ("name", "inner"),
    [("ccd", "videos"), ("dad", "videos"), ("dad", "videos/testing"), ("a3d", "frames"), ("nexar", "train")],
)
def test_the_root_may_be_inside_or_above(copy_of, tmp_path, name, inner):
    root = shutil.copytree(copy_of(name), tmp_path / "downloads/unpacked")
    assert read(name, root).records == read(name, root / inner).records == read(name, tmp_path).records
    shutil.copytree(root, root.with_name("again"))
    with pytest.raises(UserError, match="one download"):
        read(name, tmp_path)


@pytest.mark.parametrize("name", [*NEW, "cap", "dada"])
def test_it_says_how_to_obtain_a_set(refused, tmp_path, name):
    for flags in ([], ["--data.root", tmp_path / "gone"], ["--data.root", tmp_path]):
        assert "To obtain" in refused("data", name, *flags)


def test_ccd_keeps_its_official_split_and_tests_on_it(cli, refused, train, copy_of, tmp_path):
    run = train("ccd", "--data.split=official")
    (fold,) = json.loads((run / "splits.json").read_text())["folds"]
    records = {record.name: record for record in read("ccd", copy_of("ccd"), split="official").records}
    assert set(fold["test"]) == {name for name, record in records.items() if record.split == "test"}
    assert {records[n].source_video for n in fold["train"]} & {records[n].source_video for n in fold["val"]} == {""}
    cli("test", run, "--out", tmp_path / "official", "--wandb=disabled")
    assert set(scored(tmp_path / "official")["video"]) == set(fold["test"])
    assert all("2 of the 3 test crashes" in notes(folder) for folder in (run, tmp_path / "official"))
    cli("test", run, "--data.split=grouped", "--out", tmp_path / "grouped", "--wandb=disabled")
    assert set(scored(tmp_path / "grouped")["video"]) == {"Crash-1500/000009", "Normal/000004", "Normal/000005"}


@pytest.mark.parametrize(("split", "folds"), [("grouped", 1), ("official", 3), ("grouped", 3)])
def test_ccd_s_other_splits_divide_no_source_video(copy_of, split, folds):
    source = Ccd(root=copy_of("ccd"), split=split)
    records = source.read(0).records
    for seed in range(10):
        for fold in assign_splits(records, source, seed, folds):
            places = {(r.source_video, fold[r.group]) for r in records if r.source_video}
            assert len(places) == 4 and set(fold.values()) == {"train", "val", "test"}


def test_ccd_without_its_lists_says_so(copy_of, tmp_path):
    catalog = read("ccd", shutil.copytree(copy_of("ccd") / "videos", tmp_path / "videos"), split="official")
    assert facts(catalog) == facts(read("ccd", copy_of("ccd"))) and "not here" in catalog.notes[0]


@pytest.mark.parametrize("recipe", ["ear", "lotvs-cap", "camera", "dsa-rnn"])
def test_ccd_s_official_split_belongs_to_the_paper_protocol(recipe):
    flags = [recipe, "--dataset=ccd", "--data.root=ccd"]
    assert [configure([*flags, f"--protocol={p}"])[0].data["split"] for p in ("strict", "paper")] == [
        "grouped",
        "official",
    ]


def test_a_partial_copy_with_a_model_from_elsewhere(cli, refused, train, copy_of, tmp_path):
    root = shutil.copytree(copy_of("ccd"), tmp_path / "ccd")
    with (root / "vgg16_features/test.txt").open("a") as lines:
        lines.writelines(f"negative/{n:06d}.npz 0\n" for n in range(100, 3000))
    test = [
        "test",
        train("dad"),
        "--dataset=ccd",
        "--data.split=official",
        "--data.root",
        root,
        "--wandb=disabled",
        "--out",
    ]
    message = refused(*test, tmp_path / "refused")
    assert "2900 of 2905" in message and "skip_bad" in message and "--all_splits" in message and len(message) < 1000
    cli(*test, tmp_path / "some", "--data.skip_bad=true")
    cli(*test, tmp_path / "all", "--data.skip_bad=true", "--all_splits")
    assert [scored(tmp_path / out)["video"].n_unique() for out in ("some", "all")] == [5, 14]
    assert "5 of its 2905" in notes(tmp_path / "some") and "SHARED SOURCES" not in notes(tmp_path / "some")


def test_many_causes_make_a_short_message():
    assert len(list_problems({f"v{n}": f"{n} frames" for n in range(5000)}).splitlines()) < 50


@pytest.mark.parametrize(("name", "clip"), [("ccd", "Crash-1500/000001"), ("dad", "testing/positive/000004")])
def test_a_resampled_clip_is_refused(refused, copy_of, tmp_path, name, clip):
    root = shutil.copytree(copy_of(name), tmp_path / "set")
    save(root / f"videos/{clip}.mp4", marked(150))
    assert f"{clip}: 150 frames" in refused("data", name, "--data.root", root, "--data.size=32", "--prepare")


@pytest.mark.parametrize(
    ("name", "file", "change"),
    [
        ("ccd", "videos/Crash-1500.txt", lambda t: t.replace("00000", "").replace(",000", ",").replace(",", ";")),
        ("ccd", "videos/Crash-1500.txt", lambda t: "vidname,binlabels\n" + t.replace("[", '"[').replace("]", ']"')),
        ("ccd", "vgg16_features/test.txt", lambda t: t.replace(" ", ";").replace("/", "\\").replace("\n", "\r\n;\r\n")),
        ("nexar", "train.csv", lambda t: t.replace("\n000", "\n").replace(",", ";").replace(".", ",").upper()),
    ],
)
def test_annotations_that_a_spreadsheet_saved(copy_of, tmp_path, name, file, change):
    root = shutil.copytree(copy_of(name), tmp_path / "set")
    before = read(name, root)
    (root / file).write_text(change((root / file).read_text()))
    assert facts(read(name, root)) == facts(before) and read(name, root).records == before.records


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "message"),
    [
        ("ccd", "videos/Crash-1500.txt", "[0, ", "[", "line 1: needs 50 labels"),
        ("ccd", "videos/Crash-1500.txt", "]", "", "line 1: not of the form"),
        ("ccd", "videos/Crash-1500.txt", "000002,", "000001,", "line 2: clip 000001 has other values"),
        ("ccd", "vgg16_features/test.txt", "npz 1", "npz 0", "line 1: not of the form"),
        ("ccd", "vgg16_features/test.txt", "000007", "000001", "line 1: this clip is in train.txt too"),
        ("nexar", "train.csv", ",,,0", ",,,1", "line 6: target is '1'"),
        ("nexar", "train.csv", "1.600", "9", "line 2: time_of_alert 9 is after time_of_event 3.1"),
        ("nexar", "train.csv", "00007", "00000", "line 3: clip 00000 has another time"),
    ],
)
def test_a_wrong_annotation_is_named(refused, copy_of, tmp_path, name, file, old, new, message):
    root = shutil.copytree(copy_of(name), tmp_path / "set")
    (root / file).write_text((root / file).read_text().replace(old, new, 1))
    assert message in refused("data", name, "--data.root", root)


def test_the_real_annotations(cli, shared):
    found = {n: json.loads(cli("data", n, "--data.root", shared / "data/video" / n, "--json")) for n in NEW}
    counts = {n: {split: (c["positive"], c["negative"]) for split, c in s["splits"].items()} for n, s in found.items()}
    official = read("ccd", shared / "data/video/ccd", split="official")
    assert sum(r.split == "test" for r in official.records) == 900 and "299 of the 300" in official.notes[0]
    assert {n: (*np.sum(list(counts[n].values()), axis=0), found[n]["missing"]) for n in NEW} == {
        "ccd": (1500, 3000, 4490),
        "dad": (14, 9, 0),
        "a3d": (1498, 2, 1500),
        "nexar": (750, 750, 1500),
    }
    assert "1344 test clips" in found["nexar"]["notes"][0] and all("https://" in s["obtain"] for s in found.values())
    ccd, a3d, nexar = (read(name, shared / "data/video" / name) for name in ("ccd", "a3d", "nexar"))
    assert np.percentile([e.accident_s for r in ccd.records for e in r.events], [0, 50, 100]).tolist() == [3, 3.6, 4.9]
    assert {r.name: r.events for r in a3d.records}["LNT8NB2Dv-E_000001"] == (Event(4.0),)
    assert ("train/00822", "train/00822", None, None, [(19.5, 18.633)]) in facts(nexar)
    assert all(catalog.origins & read("cap", shared / "data/video/mm_au").origins for catalog in (ccd, a3d))
