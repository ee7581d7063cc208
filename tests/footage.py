"""Generated videos whose frames say which they are."""

from fractions import Fraction

import av
import cv2
import numpy as np

from roadrisk.datamodules.video.simulator import write_video

SIDE = 32


def marked(count, mark=None, seed=0):
    """Dark frames that turn white at frame `mark`. The seed makes each video's bytes its own."""
    frames = np.zeros((count, SIDE, SIDE, 3), np.uint8)
    frames[:, :8] = np.kron(np.random.default_rng(seed).integers(0, 60, (2, 8, 3)), np.ones((4, 4, 1)))
    if mark is not None:
        frames[mark:, 8:] = 255
    return frames


def is_marked(frames):
    return np.asarray(frames)[:, SIDE // 2 :].mean(axis=(1, 2, 3)) > 127


def numbered(count):
    """Frame i shows i in binary, as eight stripes."""
    bits = (np.arange(count)[:, None] >> np.arange(8)) & 1
    return np.broadcast_to(
        (bits * 255).astype(np.uint8).repeat(4, axis=1)[:, None, :, None], (count, SIDE, SIDE, 3)
    ).copy()


def number_of(frames):
    return [int(((frame[SIDE // 2, 2::4, 0] > 127) << np.arange(8)).sum()) for frame in frames]


def encode(path, frames, times_ms, codec="libx264", rotation=0, **options):
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, 10, {"x265-params": "log-level=0"} if codec == "libx265" else {})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for image, time_ms in zip(frames, times_ms, strict=False):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts, frame.time_base = int(time_ms), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def save_paused(path, frames, before, gap_ms, fps=10):
    """The same pictures whatever the gap: the time for which the camera is off `before` that frame."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", fps, {"qp": "10"}, height=len(frames[0]), width=len(frames[0][0]))
        packets = [packet for image in frames for packet in stream.encode(av.VideoFrame.from_ndarray(image))]
        for packet in [*packets, *stream.encode()]:
            times = (round(n * 1000 / fps) + gap_ms * (n >= before) for n in (packet.pts, packet.dts))
            packet.pts, packet.dts, packet.duration, packet.time_base = *times, 1000 // fps, Fraction(1, 1000)
            container.mux(packet)
    return path


def save(path, frames, fps=30, names="{:04d}.png", first=1):
    """A video file where the path has a suffix, and otherwise a folder of frames."""
    if path.suffix:
        write_video(path, frames, fps)
    else:
        path.mkdir(parents=True)
        for index, frame in enumerate(frames, first):
            cv2.imwrite(str(path / names.format(index)), frame[..., ::-1] if frame.ndim == 3 else frame)
    return path
