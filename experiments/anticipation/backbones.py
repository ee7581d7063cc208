"""Getting a model's backbone ready for a corpus."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.decoding import Image
from roadrisk.datamodules.video.features import FeatureCache
from roadrisk.experiments.hardware import make_trainer
from roadrisk.lightning_modules.anticipation.base import AnticipationModule
from roadrisk.lightning_modules.backbones.image import AT_ONCE

GPU_AT_ONCE = 256
SAMPLE_FRAMES = 256


def cache_features(
    module: AnticipationModule, videos: Sequence[Video], trainer_options: dict[str, Any]
) -> FeatureCache | None:
    """The features of these videos, where the model has a frozen backbone."""
    backbone = module.network.backbone
    if backbone is None or not backbone.frozen:
        return None
    device = make_trainer(trainer_options).strategy.root_device

    @torch.no_grad()
    def extract(frames: Image) -> np.ndarray:
        return backbone.to(device).extract(torch.from_numpy(frames).to(device)).half().cpu().numpy()

    cache = FeatureCache(backbone.identity(), backbone.width)
    filled = cache.fill(videos, extract, AT_ONCE if device.type == "cpu" else GPU_AT_ONCE)
    backbone.cpu()
    return cache if filled else None


def standardise(module: AnticipationModule, train: Sequence[Video], features: FeatureCache | None) -> None:
    """On frames spread evenly over the training videos."""
    if (backbone := module.network.backbone) is None:
        return
    ends = np.cumsum([video.count for video in train])
    read, sample = features.read if features else Video.frames, []
    for index in np.linspace(0, ends[-1] - 1, min(SAMPLE_FRAMES, ends[-1])).astype(int):
        video = train[number := int(np.searchsorted(ends, index, side="right"))]
        frame = int(index - ends[number] + video.count)
        sample.append(read(video, frame, frame + 1))
    backbone.standardise(torch.from_numpy(np.concatenate(sample)))
