import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest

from roadrisk.core.errors import UserError
from roadrisk.datamodules.video import cache
from roadrisk.datamodules.video.corpus import prepare
from roadrisk.datamodules.video.readers.videos import Videos
from roadrisk.datamodules.video.windows import WindowDraw, samples
from tests.footage import marked, number_of, numbered, save, save_paused


@pytest.fixture
def source(tmp_path):
    root = tmp_path / "data"
    save(root / "a.mp4", numbered(20), 10)
    save(root / "b", numbered(10))
    (root / "manifest.csv").write_text("video,collision_s,fps\na.mp4,1.5,\nb,,5\n")
    return Videos(root=root, cache_dir=tmp_path / "cache", size=32)


@pytest.fixture
def decoded(monkeypatch):
    """The names of the videos that get decoded."""
    names, preprocess = [], cache.preprocess
    monkeypatch.setattr(
        cache, "preprocess", lambda decoder, *rest: names.append(decoder.path.name) or preprocess(decoder, *rest)
    )
    return names


def videos(source):
    return prepare(source, source.read(0)).videos


def test_two_runs_at_once_decode_each_video_once_and_leave_the_dataset_alone(source, decoded):
    before = sorted(source.root.rglob("*"))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(videos, [source, source]))
    a, _ = videos(source)
    assert sorted(decoded) == ["a.mp4", "b"]
    assert number_of(a.frames(2, 6)) == [4, 6, 8, 10]
    assert sorted(source.root.rglob("*")) == before


def test_a_changed_source_or_setting_is_decoded_again(source, decoded):
    videos(source)
    cv2.imwrite(str(source.root / "b/0003.png"), numbered(100)[99])
    assert number_of(videos(source)[1].frames(2, 3)) == [99]
    for change in ({"rate": 2}, {"size": 64}, {"bilateral": False}):
        videos(replace(source, **change))
    assert (decoded.count("a.mp4"), decoded.count("b")) == (4, 5)


def test_a_file_replaced_under_its_size_and_date_is_decoded_again_and_a_new_mode_is_not(source, decoded):
    folder = save(source.root / "c", numbered(3), names="{}.bmp")
    (source.root / "manifest.csv").write_text("video,collision_s,fps\nc,,5\n")
    (old,), stat = videos(source), (folder / "2.bmp").stat()
    (folder / "2.bmp").chmod(0o600)
    assert videos(source)[0].digest == old.digest and decoded == ["c"]
    cv2.imwrite(str(folder / "2.bmp"), numbered(100)[99])
    os.utime(folder / "2.bmp", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    for _ in range(2):
        (new,) = videos(source)
        assert number_of(new.frames(0, 3)) == [0, 99, 2] and decoded == ["c", "c"]
    assert new.digest != old.digest and new.entries["frames"].path != old.entries["frames"].path


def test_a_gap_takes_no_space_and_a_collision_keeps_its_time(source):
    save_paused(source.root / "a.mp4", numbered(60), 20, 300_000)
    (source.root / "manifest.csv").write_text("video,collision_s\na.mp4,305\n")
    (video,) = videos(source)
    assert video.missing_bytes == video.entries["frames"].path.stat().st_size == 30 * 32 * 32 * 3
    assert number_of(video.frames(0, 30)[video.timeline(0, 30).imminent]) == [40, 42, 44, 46, 48]
    assert number_of([video.frame_at(303)]) == [30]
    (source.root / "manifest.csv").write_text("video,collision_s\na.mp4,100\n")
    with pytest.raises(UserError, match="no picture from 99 to 100 s"):
        videos(source)


def test_only_the_listed_parts_are_cached_scored_and_trained_on(source):
    save(source.root / "a.mp4", numbered(200), 10)
    (source.root / "manifest.csv").write_text("video,collision_s,start_s,end_s\na.mp4,5,1,6\na.mp4,,14,16\n")
    found = (video,) = videos(source)
    crash, quiet = samples(found)
    assert video.count == 35 and video.missing_bytes == pytest.approx(35 * 32 * 32 * 3, rel=0.05)
    assert number_of(video.frames(crash.start, crash.stop)) == list(range(10, 60, 2))
    assert number_of(video.frames(quiet.start, quiet.stop)) == list(range(140, 160, 2))
    assert quiet.timeline(found).normal.all() and quiet.timeline(found).time_s[0] == 14
    drawn = [span for seed in range(20) for span in WindowDraw(found, source.frames).draw(np.random.default_rng(seed))]
    assert {(span.start >= quiet.start, span.stop > quiet.start) for span in drawn} == {(False, False), (True, True)}
    (source.root / "manifest.csv").write_text("video,collision_s,start_s\na.mp4,,30\n")
    with pytest.raises(UserError, match="no picture from 30 s on"):
        videos(source)


def test_the_bilateral_filter_is_opencv_s(source):
    noisy = np.random.default_rng(0).integers(100, 140, (32, 32, 3), np.uint8)
    cv2.imwrite(str(source.root / "b/0001.png"), noisy[..., ::-1])
    assert np.array_equal(videos(replace(source, bilateral=False))[1].frames(0, 1)[0], noisy)
    assert np.array_equal(videos(source)[1].frames(0, 1)[0], cv2.bilateralFilter(noisy, 5, 50, 50))


def test_work_goes_on_after_an_interruption(source, decoded, monkeypatch):
    def interrupted(decoder, *rest):
        for count, image in enumerate(whole(decoder, *rest)):
            if decoder.path.name == "b" and count == 5:
                raise KeyboardInterrupt
            yield image

    whole = cache.preprocess
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(cache, "preprocess", interrupted)
        videos(source)
    assert number_of(videos(source)[1].frames(0, 10)) == list(range(10))
    assert sorted(decoded) == ["a.mp4", "b", "b"]


def test_a_damaged_entry_is_rebuilt(source):
    os.truncate(videos(source)[0].entries["frames"].path, 100)
    assert number_of(videos(source)[0].frames(9, 10)) == [18]


def test_the_size_is_stated_and_checked_against_the_free_space(source, monkeypatch, decoded):
    needed, usage = 20 * 32 * 32 * 3, shutil.disk_usage(source.root)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=needed - 1))
    with pytest.raises(UserError, match=r"needs .* GB .*--data.cache_dir"):
        videos(source)
    assert decoded == []
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=needed))
    assert sum(video.entries["frames"].path.stat().st_size for video in videos(source)) == needed


def test_all_bad_videos_are_listed_at_once_and_skipped_only_on_request(source):
    root = source.root
    (root / "text.mp4").write_text("not a video")
    save(root / "short.mp4", marked(10), 10)
    (save(root / "broken", marked(5)) / "0003.png").write_bytes(b"")
    save(root / "gazing.mp4", marked(30), 10)
    rows = [
        "a.mp4,1,,",
        "gone.mp4,,,",
        "text.mp4,,,",
        "short.mp4,1.5,,",
        "broken,,5,",
        "b,,,",
        "gazing.mp4,,,short.mp4",
    ]
    (root / "manifest.csv").write_text("\n".join(["video,collision_s,fps,gaze", *rows]))
    causes = {
        "b": "fps",
        "broken": "0003.png is corrupt",
        "gazing.mp4": "its gaze lasts 1.00 s",
        "gone.mp4": "absent",
        "short.mp4": "past the video's end at 1.00 s",
        "text.mp4": "corrupt",
    }
    with pytest.raises(UserError, match="6 of 7 videos") as error:
        videos(source)
    corpus = prepare(replace(source, skip_bad=True), source.read(0))
    assert [video.record.name for video in corpus.videos] == ["a.mp4"]
    for name, cause in causes.items():
        assert cause in corpus.skipped[name] and f"{name}: {corpus.skipped[name]}" in str(error.value)


def test_the_cache_may_not_be_in_the_dataset(source):
    with pytest.raises(UserError, match="inside the dataset"):
        videos(replace(source, cache_dir=source.root / "cache"))
