"""Training augmentation: one random transform for all the frames of a window, and for their gaze."""

import os
import re
from collections.abc import Collection

import cv2
import numpy as np

from roadrisk.datamodules.video.decoding import Image
from roadrisk.datamodules.video.records import GAZE_SIZE

OTHER_SIDE = {"left": "right", "right": "left"}
BLUR_SIGMAS = (0.3, 2.0)  # In pixels of a gaze map.


def _resize(maps: Image, size: int, interpolation: int) -> Image:
    return np.stack([cv2.resize(one, (size, size), interpolation=interpolation) for one in maps])


def blur_gaze(gaze: Image, seed: int) -> Image:
    sigma = np.random.default_rng([seed, 2]).uniform(*BLUR_SIGMAS)
    return np.stack([cv2.GaussianBlur(one, (0, 0), sigma) for one in gaze])


class Augmentation:
    """Those of `steps` that change the frames."""

    def __init__(self, size: int, steps: Collection[str]) -> None:
        os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Otherwise the import asks PyPI for a newer version.
        import albumentations as A

        self.size = size
        known = {
            "crop": A.RandomResizedCrop((size, size), (0.75, 1), (0.9, 1.1), mask_interpolation=cv2.INTER_LINEAR),
            "flip": A.HorizontalFlip(),
            "relight": A.RandomBrightnessContrast(0.15, 0.2, p=0.8),
        }
        self.transform = A.Compose([known[step] for step in known if step in steps], save_applied_params=True)

    def __call__(self, frames: Image, gaze: Image, text: str, seed: int) -> tuple[Image, Image, str]:
        self.transform.set_random_seed(seed)
        masks = {"masks": _resize(gaze, self.size, cv2.INTER_LINEAR)} if gaze.any() else {}
        result = self.transform(images=frames, **masks)
        if masks:
            gaze = _resize(result["masks"], GAZE_SIZE, cv2.INTER_LINEAR)
        if any(name == "HorizontalFlip" for name, _ in result["applied_transforms"]):
            text = re.sub(r"\b(left|right)\b", lambda side: OTHER_SIDE[side[0].lower()], text, flags=re.I)
        return result["images"], gaze, text
