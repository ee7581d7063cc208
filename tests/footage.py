"""Generated videos whose frames say which they are."""

import cv2
import numpy as np

from roadrisk.datamodules.video.simulator.dataset import write_video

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


def save(path, frames, fps=30, names="{:04d}.png", first=1):
    """A video file where the path has a suffix, and otherwise a folder of frames."""
    if path.suffix:
        write_video(path, frames, fps)
    else:
        path.mkdir(parents=True)
        for index, frame in enumerate(frames, first):
            cv2.imwrite(str(path / names.format(index)), frame[..., ::-1] if frame.ndim == 3 else frame)
    return path
