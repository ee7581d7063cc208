"""Optical flow since the frame before, as four uint8 planes behind a frame's colours."""

import cv2
import numpy as np

from roadrisk.datamodules.video.decoding import Image

PLANES = 4
STILL = 128  # In every plane, where nothing has changed.
# Flow is stored as STILL + FLOW_STEPS * asinh(pixels / FLOW_UNIT): fine near zero, and within 3% up to 70 pixels.
FLOW_STEPS, FLOW_UNIT = 20.0, 0.25


class Motion:
    """Takes one video's RGB frames in order. The planes are the flow to the right and down, the change in
    brightness that the flow leaves unexplained, and the whole change."""

    def __init__(self) -> None:
        self.flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self.before: np.ndarray | None = None

    def __call__(self, image: Image) -> Image:
        now, before = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), self.before
        self.before = now
        if before is None:
            return cv2.merge([image, np.full((*now.shape, PLANES), STILL, np.uint8)])  # type: ignore[return-value]
        back = self.flow.calc(now, before, None)  # type: ignore[call-overload]
        warped = cv2.remap(before, back, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, None, cv2.BORDER_REPLICATE)
        units = np.abs(back) / FLOW_UNIT  # NumPy's own arcsinh takes longer than the flow.
        asinh = np.copysign(np.log(units + np.sqrt(units * units + 1)), back)
        flow = np.rint(STILL - FLOW_STEPS * asinh).clip(0, 255).astype(np.uint8)
        return cv2.merge([image, flow, *(STILL + cv2.absdiff(now, old) // 2 for old in (warped, before))])  # type: ignore[return-value]


def with_motion(frames: Image) -> Image:
    """Frames that follow each other, with their motion found afresh."""
    return np.stack(list(map(Motion(), np.ascontiguousarray(frames[..., :3]))))
