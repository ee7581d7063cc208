"""Seeded properties of the readers, the windows and the metrics, on inputs that no example foresees."""

import csv
import io
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from roadrisk.analysis.sweeps.definition import SWEEPS, read_sweep
from roadrisk.core.errors import UserError
from roadrisk.datamodules.source import find_source
from roadrisk.datamodules.video import windows
from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.lotvs.annotations import read_windows
from roadrisk.datamodules.video.readers.videos import read_manifest
from roadrisk.datamodules.video.records import Event, ListedWindow, VideoRecord
from roadrisk.datamodules.video.source import FrameSpec
from roadrisk.experiments.config import read_recipe
from tests.crash_tables import export
from tests.public_layouts import WRITERS

WORDS = ["a car", "brakes,", "the café", '"fast"', "left;", "=1+1", "<b>", "x|y"]


def as_a_spreadsheet_saves(rng, rows):
    text = io.StringIO()
    style = {"delimiter": rng.choice(list(",;\t")), "lineterminator": rng.choice(["\n", "\r\n"])}
    writer = csv.writer(text, quoting=int(rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])), **style)
    writer.writerows([["Fleet, March"], []] * rng.integers(2))
    for row in rows:
        writer.writerows([row, *[[""] * len(row)] * (rng.random() < 0.1)])
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def test_any_manifest_is_read_back(tmp_path):
    for rng in map(np.random.default_rng, range(60)):
        truth, rows, point = {}, [], rng.choice(list(".,"))
        for name in (f"clips/vidéo {n}.mp4" for n in range(rng.integers(1, 9))):
            times = sorted({round(rng.uniform(0.1, 900), 2) for _ in range(rng.integers(3))})
            text, group = " ".join(rng.choice(WORDS, 3)), f"van {rng.integers(3)}"
            truth[name] = times, text, group
            rows += [[name, str(time).replace(".", point), text, group] for time in times or [""]]
        order, header = rng.permutation(4), ["Video", "Collision (s)", "text", "GROUP"]
        table = [[row[i] for i in order] for row in [header, *rng.permutation(rows).tolist()]]
        (tmp_path / "manifest.csv").write_bytes(as_a_spreadsheet_saves(rng, table))
        read = {r.name: ([e.accident_s for e in r.events], r.text, r.group) for r in read_manifest(tmp_path, None)}
        assert read == truth


def test_any_list_of_windows_is_read_back(tmp_path):
    for rng in map(np.random.default_rng, range(60)):
        truth = [(int(rng.integers(300)), rng.choice(["a car, fast, turns", "it brakes; late", ""])) for _ in range(5)]
        rows = [[f"1/002 1 {start} {start + 149} {start + 99}", *text.split(",")] for start, text in truth]
        (tmp_path / "training.txt").write_bytes(as_a_spreadsheet_saves(rng, rows))
        (read,) = read_windows(tmp_path / "training.txt", 1).values()
        assert read == [ListedWindow(start, start + 150, Event(start + 99), text) for start, text in truth]


def damaged(rng, content):
    at, junk = rng.integers(len(content)), [b"", b"\n", b'"', b",", b"-", b"\0", b"\xff", b"[", b": ", b"9" * 400]
    rest = content[at + rng.choice([0, 1, 5, len(content)]) :]
    return content[:at] + junk[rng.integers(len(junk))] + rest


def survives(files, read):
    """Whether each damaged copy is read or refused by name. Any other exception fails the test."""
    outcomes, rng = Counter(), np.random.default_rng(0)
    for path in files:
        whole = path.read_bytes()
        for _ in range(25):
            path.write_bytes(damaged(rng, whole))
            try:
                outcomes[bool(read())] += 1
            except UserError as error:
                outcomes[len(str(error)) > 20] += 1
        path.write_bytes(whole)
    return set(outcomes) == {True}


@pytest.mark.parametrize("name", WRITERS)
def test_a_damaged_annotation_never_ends_in_a_traceback(tmp_path, name):
    WRITERS[name](root := tmp_path / name)
    files = [path for path in sorted(root.rglob("*")) if path.suffix in (".csv", ".txt", ".json", ".xlsx", ".pkl")]
    if name != "dad":  # Its folders are its annotation.
        assert survives(files[:3], lambda: find_source(name)(root=root).read(0))


def test_nor_does_a_damaged_table_recipe_or_sweep(tmp_path):
    table, recipe, sweep = (tmp_path / name for name in ("crashes.csv", "recipe.yaml", "sweep.yaml"))
    export(40).write_csv(table)
    recipe.write_bytes((SWEEPS.parent / "recipes/ear.yaml").read_bytes())
    sweep.write_bytes((SWEEPS / "ear-modules.yaml").read_bytes())
    assert survives([table], find_source("table")(root=table, target="severity").read)
    assert survives([recipe], lambda: read_recipe(str(recipe))) and survives([sweep], lambda: read_sweep(str(sweep)))


def random_videos(rng, spec):
    """Of any length, with any events, and some with listed windows. They have no frames."""
    videos = []
    for n in range(4):
        seconds = (count := int(rng.integers(1, 400))) / spec.rate
        events = tuple(Event(round(t, 2)) for t in sorted(rng.uniform(0.01, seconds, rng.integers(4))))
        starts = rng.uniform(0, seconds, rng.integers(4) * (n == 3))
        listed = tuple(ListedWindow(start, min(start + 5, seconds), None, str(rng.integers(2))) for start in starts)
        record = VideoRecord(str(n), None, str(n), () if listed else events, windows=listed)
        videos.append(Video(record, {"frames": SimpleNamespace(spec=spec)}, count=count))
    return videos


def test_windows_lie_in_their_video_and_every_frame_is_scored_once_with_its_past(monkeypatch):
    monkeypatch.setattr(windows, "SEGMENT_FRAMES", 70)
    for rng in map(np.random.default_rng, range(100)):
        spec = FrameSpec(rate=rng.choice([1, 5, 12.5, 29.97]), window_s=rng.choice([1, 2.5, 5]))
        videos = random_videos(rng, spec)
        for span in (drawn := (draw := windows.WindowDraw(videos, spec)).draw(rng)):
            assert 0 <= span.start < span.stop <= min(videos[span.video].count, span.start + spec.window)
            assert span.timeline(videos).trainable.all()
        assert len(drawn) == len(draw) and len(draw.accidents) == sum(len(video.record.events) for video in videos)
        assert all((span.timeline(videos).lead_s > 0).any() for span in drawn[: len(draw.accidents)])
        assert all(span.timeline(videos).normal.all() for span in drawn[len(draw.accidents) :])

        samples, scored = {span.sample: span for span in windows.samples(videos)}, Counter()
        for segment in windows.segments(videos, spec, text=True):
            assert len({(span.video, span.text) for span in segment.spans}) == 1
            for span in segment.spans:
                assert segment.start <= span.start and span.stop <= segment.stop
                assert span.start == max(samples[span.sample].start, span.first_scored - spec.window + 1)
                scored.update((span.sample, frame) for frame in range(span.first_scored, span.stop))
        assert scored == Counter((name, f) for name, span in samples.items() for f in range(span.start, span.stop))
