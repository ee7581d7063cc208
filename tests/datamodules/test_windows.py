from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from roadrisk.datamodules import VideosDataModule
from roadrisk.datamodules.video import windows
from roadrisk.datamodules.video.augmentation import Augmentation
from roadrisk.datamodules.video.batches import TrainingSet
from roadrisk.datamodules.video.corpus import prepare
from roadrisk.datamodules.video.labels import Timeline
from roadrisk.datamodules.video.readers.videos import Videos
from roadrisk.datamodules.video.records import Event
from tests.footage import is_marked, marked, save

CLIPS = {"long": (200, 150), "short": (12, 8), "quiet": (90, None)}  # frames at 10 a second, and the accident's


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = tmp_path_factory.mktemp("clips")
    rows = [
        f"{save(root / f'{name}.mp4', marked(n, mark), 10).name},{mark / 10 if mark else ''},a car"
        for name, (n, mark) in CLIPS.items()
    ]
    (root / "manifest.csv").write_text("\n".join(["video,collision_s,text", *rows]))
    return Videos(root=root, size=32, augment=False)


@pytest.fixture(scope="module")
def videos(source):
    return prepare(source, source.read(0)).videos


def test_the_classes_of_frames():
    times = np.array([0, 1.9, 2.0, 2.9, 3.0, 3.9, 4.0, 5.0, 5.1])
    plain, early_onset = (Timeline.of(times, [Event(4.0, onset)]) for onset in (None, 1.0))
    assert times[plain.normal].tolist() == [0, 1.9] and times[early_onset.normal].tolist() == [0]
    assert times[plain.imminent].tolist() == [3.0, 3.9]
    assert times[~plain.trainable].tolist() == [5.1]
    assert plain.weights(~plain.normal)[[0, 2, 4, 6, 7]] == pytest.approx([1, np.exp(-2), np.exp(-1), 1, 1])


def test_a_frame_between_two_accidents():
    timeline = Timeline.of(np.array([1.0, 11, 14, 16, 29, 31.5, 40]), [Event(30), Event(10), Event(32)])
    assert timeline.accident_s.tolist() == [10, 10, 10, 30, 30, 32, 32]
    assert timeline.normal.tolist() == [True, False, False, True, False, False, False]


def test_drawn_windows_put_the_accident_anywhere_and_use_short_videos(source, videos):
    draw, dataset = windows.WindowDraw(videos, source.frames), TrainingSet(videos, source)
    positions, used, sentences = set(), Counter(), Counter()
    for epoch in range(300):
        for span in draw.draw(np.random.default_rng(epoch)):
            batch = dataset[[(span, epoch)]]
            lead = batch.lead_s.numpy()
            assert 1 <= len(lead) <= 25 and not (lead < -1).any()
            assert np.array_equal(is_marked(batch.frames), lead <= 0)
            assert np.array_equal(batch.target.numpy(), lead <= 2)
            used[videos[span.video].record.name] += 1
            sentences[batch.sentences[0]] += 1
            if span.video == 0:
                positions.update(np.flatnonzero(np.isclose(lead, 0.2)).tolist())
    assert positions == set(range(25))
    assert used["short.mp4"] == 300 and used["quiet.mp4"] > 100
    assert 0.4 < sentences[""] / sentences.total() < 0.6


def test_devices_share_an_epoch_and_each_epoch_is_new(scenes):
    def items(rank, world, epoch):
        data = VideosDataModule(scenes, size=32, augment=False, pass_size=2)
        place = {"global_rank": rank, "world_size": world, "current_epoch": epoch, "lightning_module": None}
        rest = {"overfit_batches": 0, "precision": "32-true", "state": SimpleNamespace(status="")}
        data.trainer = SimpleNamespace(**place, **rest, strategy=SimpleNamespace(root_device=torch.device("cpu")))
        return [item for batch in data.train_dataloader().keys for item in batch]

    epoch = items(0, 1, 0)
    assert (items(0, 2, 0), items(1, 2, 0)) == (epoch[::2], epoch[1::2]) and items(0, 1, 1) != epoch


def test_a_long_video_is_scored_in_segments_with_context(source, videos, monkeypatch):
    monkeypatch.setattr(windows, "SEGMENT_FRAMES", 40)
    spans = [span for segment in windows.segments(videos[:1], source.frames, text=False) for span in segment.spans]
    assert [(s.start, s.first_scored, s.stop, s.text) for s in spans] == [
        (0, 0, 40, ""),
        (16, 40, 80, ""),
        (56, 80, 100, ""),
    ]


def test_one_augmentation_serves_a_window_its_gaze_and_its_sentence():
    frames, gaze = np.full((4, 128, 128, 3), 60, np.uint8), np.zeros((4, 64, 64), np.uint8)
    frames[:, 56:72, 24:40], gaze[:, 28:36, 12:20] = 200, 255
    augment, sentences = Augmentation(128, ("crop", "flip", "relight")), set()
    for seed in range(12):
        images, maps, text = augment(frames, gaze, "turns left", seed)
        assert (images == images[0]).all() and np.array_equal(images, augment(frames, gaze, "", seed)[0])
        spot = np.argwhere(images[0, ..., 0] > images[0].mean() + 50).mean(axis=0)
        assert np.argwhere(maps[3] > 127).mean(axis=0) * 2 == pytest.approx(spot, abs=2)
        assert text == ("turns left" if spot[1] < 64 else "turns right")
        sentences.add(text)
    assert len(sentences) == 2
