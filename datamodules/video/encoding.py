"""Writing H.264 that any browser plays."""

from fractions import Fraction
from pathlib import Path
from typing import Self

import av
import cv2
import numpy as np

from roadrisk.datamodules.video.decoding import Image


class Encoder:
    """A context that takes RGB or grey images of one size. `options` are x264's."""

    def __init__(self, path: Path, fps: float, options: dict[str, str], container: str | None = None) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.container = av.open(f"file:{path}", "w", container)
        self.stream = self.container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options)
        self.frames = 0

    def write(self, image: Image) -> None:
        self._encode(av.VideoFrame.from_ndarray(image, "rgb24" if image.ndim == 3 else "gray"))

    def write_quickly(self, image: Image, tick: int) -> None:
        """An RGB image with even sides, shown from tick / fps. OpenCV converts it faster than FFmpeg, and coarser."""
        planes = np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2YUV_I420), np.uint8)
        frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
        frame.pts = tick
        self._encode(frame)

    def _encode(self, frame: av.VideoFrame) -> None:
        if not self.frames:
            self.stream.height, self.stream.width = frame.height, frame.width
        self.container.mux(self.stream.encode(frame))
        self.frames += 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        with self.container:
            if self.frames and kind is None:
                self.container.mux(self.stream.encode())
