import math
from fractions import Fraction

import av
import numpy as np
import pytest
from av.stream import Disposition

from roadrisk.datamodules.video.decoding import BadVideo, Decoder, frame_files, measure
from tests.footage import encode, number_of, numbered, save, save_paused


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


@pytest.mark.parametrize("gap_ms", [1400, 300_000, 13 * 3_600_000])
@pytest.mark.parametrize(("name", "fps"), [("a.mp4", 25), ("a.mkv", 30), ("a.ts", 10)])
def test_a_gap_is_not_driving(tmp_path, name, fps, gap_ms):
    gap_ms = min(gap_ms, 3_600_000) if name == "a.ts" else gap_ms  # Its clock wraps.
    path = save_paused(tmp_path / name, numbered(4 * fps), 2 * fps, gap_ms, fps)
    times = [time_s for time_s, _ in Decoder(path, None).ticks(5)]
    assert picked(path) == list(range(0, 4 * fps, fps // 5))
    assert times == pytest.approx(np.arange(20) / 5 + gap_ms / 1000 * (np.arange(20) >= 10), abs=0.002)
    assert measure(path, None).seconds == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize("codec", ["mjpeg", "libx264"])
def test_nor_are_the_frames_that_an_avi_file_has_dropped(tmp_path, codec):
    path = encode(tmp_path / "a.avi", numbered(40), [*range(0, 2000, 100), *range(9000, 11_000, 100)], codec)
    assert len(picked(path)) == 20 and measure(path, None).seconds == pytest.approx(4, abs=0.11)


def test_a_time_lapse_has_no_gaps(tmp_path):
    assert picked(save(tmp_path / "a.mp4", numbered(3), 0.5)) == [0] * 10 + [1] * 10 + [2] * 10


@pytest.mark.parametrize(
    ("name", "other", "front"),
    [
        ("a.mp4", {"side": 64}, {"default": True}),
        ("a.mkv", {"default": True, "title": "Rear camera"}, {}),
        ("a.mkv", {"default": True, "side": 64}, {"title": "FRONT"}),
        ("a.ts", {"side": 16}, {}),
        ("a.mp4", {"default": True, "count": 1, "side": 64}, {}),
        ("a.mkv", {"default": True, "count": 1, "codec": "mjpeg"}, {}),
    ],
)
def test_the_front_stream_is_read(tmp_path, name, other, front):
    with av.open(tmp_path / name, "w") as container:
        streams = []
        for kind in (other, front):
            side, codec = kind.get("side", 32), kind.get("codec", "libx264")
            streams.append(stream := container.add_stream(codec, 5, width=side, height=side))
            stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
            stream.disposition = Disposition.default.value * kind.get("default", 0)
            stream.metadata["title"] = kind.get("title", "")
        for stream, images in zip(streams, (numbered(99)[-other.get("count", 10) :], numbered(10)), strict=True):
            container.mux([p for i in images for p in stream.encode(av.VideoFrame.from_ndarray(i))] + stream.encode())
    assert picked(tmp_path / name) == list(range(10))


def noise(path):
    with av.open(path, "w", options={"movflags": "faststart"} if path.name == "indexed.mp4" else {}) as container:
        stream = container.add_stream("mpeg4", 30, width=32, height=32)
        for image in np.random.default_rng(0).integers(0, 255, (120, 32, 32, 3), np.uint8):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())
    return path.read_bytes()


@pytest.mark.parametrize("padding", [b"", b"\0", b"\xff"])
@pytest.mark.parametrize("name", ["indexed.mp4", "clip.avi", "clip.mkv", "clip.ts"])
def test_a_padded_or_cut_file_is_read_as_far_as_it_decodes(tmp_path, name, padding):
    whole = noise(path := tmp_path / name)
    frames = list(Decoder(path, None).at_rate(30, 32))
    for kept, least, most in ((whole, 120, 120), (whole[: len(whole) // 2], 35, 65)):
        path.write_bytes(kept + padding * 200_000)
        read = list(Decoder(path, None).at_rate(30, 32))
        assert least <= len(read) <= most and np.array_equal(read[: least - 1], frames[: least - 1])
        assert measure(path, None).frames >= len(read)


def test_damage_in_the_midst_and_a_lost_index_are_refused(tmp_path):
    whole = noise(path := tmp_path / "indexed.mp4")
    path.write_bytes(whole[: len(whole) // 2] + bytes(2000) + whole[len(whole) // 2 + 2000 :])
    with pytest.raises(BadVideo, match="corrupt near"):
        picked(path)
    assert len(list(Decoder(path, None, salvage=True).at_rate(5, 32))) >= 20
    path.write_bytes(noise(tmp_path / "clip.mp4")[:-2000])
    with pytest.raises(BadVideo, match="corrupt or not a video"):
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
