import math
from fractions import Fraction

import av
import numpy as np
import pytest

from roadrisk.datamodules.video.decoding import BadVideo, Decoder, frame_files, measure
from tests.footage import number_of, numbered, save


def picked(path, fps=None):
    return number_of(Decoder(path, fps).at_rate(5, 32))


@pytest.mark.parametrize("fps", [3, 10, 23.976, 25, 29.97, 30, 60])
@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "frames"])
def test_the_frame_on_screen_is_picked_and_never_a_later_one(tmp_path, fps, name):
    count = round(3 * fps)
    path = save(tmp_path / name, numbered(count), fps)
    numbers = picked(path, fps if name == "frames" else None)
    assert len(numbers) == math.ceil(count / fps * 5 - 0.005)
    for tick, number in enumerate(numbers):
        assert number / fps <= tick / 5 + 0.002 < (number + 1) / fps + 0.002
    assert measure(path, fps).frames == count


def test_variable_frame_rate_and_a_late_start(tmp_path):
    with av.open(tmp_path / "phone.mp4", "w") as container:
        stream = container.add_stream("libx264", 100, width=32, height=32)
        for pts, image in zip([100, 105, 110, 150, 155, 160, 200], numbered(7), strict=True):
            frame = av.VideoFrame.from_ndarray(image)
            frame.pts, frame.time_base = pts, Fraction(1, 100)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    assert picked(tmp_path / "phone.mp4")[:6] == [0, 2, 2, 5, 5, 6]


def test_a_given_rate_overrides_the_file_s(tmp_path):
    assert picked(save(tmp_path / "a.mp4", numbered(20), 25), fps=10) == list(range(0, 20, 2))


def test_rotation_metadata_is_applied(tmp_path):
    image = np.zeros((32, 32, 3), np.uint8)
    image[:16] = 255
    with av.open(tmp_path / "turned.mp4", "w") as container:
        stream = container.add_stream("libx264", 5, width=32, height=32)
        stream.set_display_rotation(90)  # Counter-clockwise, so the top is shown on the left.
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(image)), *stream.encode()])
    (shown,) = Decoder(tmp_path / "turned.mp4", None).at_rate(5, 32)
    assert shown[:, :12].min() > 200 and shown[:, 20:].max() < 50


def test_frames_are_ordered_by_number_and_none_may_be_lost(tmp_path):
    folder = save(tmp_path / "frames", numbered(12), names="007_frame_{}.JPG", first=0)
    (folder / "._007_frame_1.JPG").write_text("macOS")
    assert picked(folder, 5) == list(range(12))
    (folder / "007_frame_4.JPG").unlink()
    with pytest.raises(BadVideo, match=r"missing after 007_frame_3\.JPG"):
        frame_files(folder)


@pytest.mark.parametrize("name", ["clip.mp4", "indexed.mp4", "clip.avi", "clip.mkv"])
def test_a_truncated_file_is_refused(tmp_path, name):
    path = tmp_path / name
    with av.open(path, "w", options={"movflags": "faststart"} if name == "indexed.mp4" else {}) as container:
        stream = container.add_stream("mpeg4", 30, width=32, height=32)
        for image in np.random.default_rng(0).integers(0, 255, (120, 32, 32, 3), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())
    assert len(picked(path)) == 20
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(BadVideo, match=r"corrupt|cut off"):
        picked(path)


@pytest.mark.parametrize(
    ("stems", "problem"),
    [("0 5 10 40 45", "missing after 10"), ("1 2 3 thumbnail", "no frame number"), ("0 33 67 100 133", None)],
)
def test_a_folder_s_numbers_must_step_evenly(tmp_path, stems, problem):
    for stem in stems.split():
        (tmp_path / f"{stem}.png").touch()
    if problem:
        with pytest.raises(BadVideo, match=problem):
            frame_files(tmp_path)
    else:
        assert frame_files(tmp_path) == [f"{stem}.png" for stem in stems.split()]


def test_a_raw_stream_needs_its_rate(tmp_path):
    path = save(tmp_path / "camera.h264", numbered(30), 30)
    with pytest.raises(BadVideo, match="fps"):
        measure(path, None)
    assert picked(path, 30) == [0, 6, 12, 18, 24]
