"""The feature cache: what a frozen backbone makes of each cached frame, as float16 beside the frames."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from filelock import FileLock

from roadrisk.core.console import say, with_progress
from roadrisk.core.files import atomic
from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.decoding import Image

STORED = np.dtype(np.float16)


class FeatureCache:
    """Of one backbone. `identity` names its weights, and `width` is its numbers per frame."""

    def __init__(self, identity: str, width: int) -> None:
        self.identity, self.width = identity, width

    def _path(self, video: Video) -> Path:
        return video.entries["frames"].path.with_suffix(f".{self.identity[:24]}.f16")

    def _bytes(self, frames: int) -> int:
        return frames * self.width * STORED.itemsize

    def _has(self, video: Video) -> bool:
        return self._path(video).exists() and self._path(video).stat().st_size == self._bytes(video.count)

    def fill(
        self, videos: Sequence[Video], extract: Callable[[Image], np.ndarray], at_once: int, start: float = 0
    ) -> bool:
        """Run the backbone on the videos that it has not seen. False, with nothing done, if the disk is too small.

        Processes that work together each `start` at their own share of the list, and skip what another has done.
        """
        videos = [*videos[(first := int(start * len(videos))) :], *videos[:first]]
        if not (missing := [video for video in videos if not self._has(video)]):
            return True
        frames = sum(video.count for video in missing)
        size = f"{self._bytes(frames) / 1e9:.2f} GB"
        if self._bytes(frames) > 0.9 * shutil.disk_usage(self._path(missing[0]).parent).free:
            say(f"The cache has no room for {size} of features, so the backbone runs in every epoch.")
            return False
        say(f"Running the frozen backbone once on {frames:,} frames: {size} of features.")
        for video in with_progress(missing, len(missing), "Caching features"):
            with FileLock(self._path(video).with_suffix(".lock")):
                if not self._has(video):
                    with atomic(self._path(video)) as partial, partial.open("wb") as out:
                        for frame in range(0, video.count, at_once):
                            rows = extract(video.frames(frame, min(frame + at_once, video.count)))
                            out.write(np.ascontiguousarray(rows, STORED).data)
        return True

    def read(self, video: Video, start: int, stop: int) -> np.ndarray:
        flat = np.fromfile(self._path(video), STORED, (stop - start) * self.width, offset=self._bytes(start))
        return flat.reshape(-1, self.width)
