"""The one DataModule of every video dataset."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cv2
import lightning as L
import numpy as np
import torch
from torch.utils.data import DataLoader, Sampler

from roadrisk.core.console import cores
from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.batches import ScoringSet, TrainingSet
from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.features import FeatureCache
from roadrisk.datamodules.video.source import VideoSource
from roadrisk.datamodules.video.windows import Span, WindowDraw, samples

MAX_WORKERS = 12


def _one_thread(worker: int) -> None:
    """Each loader process would otherwise start an OpenCV thread per core."""
    cv2.setNumThreads(0)


class EpochSampler(Sampler[list[tuple[Span, int]]]):
    """One device's batches. They depend on the seed and the epoch alone, not on workers or earlier epochs."""

    def __init__(self, windows: WindowDraw | list[Span], seed: int, size: int, rank: int, world: int) -> None:
        self.windows, self.seed, self.size, self.rank, self.world = windows, seed, size, rank, world
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return math.ceil(len(self.windows) / (self.size * self.world))

    def __iter__(self) -> Iterator[list[tuple[Span, int]]]:
        rng = np.random.default_rng([self.seed, self.epoch])
        spans = self.windows if isinstance(self.windows, list) else self.windows.draw(rng)
        # Devices must take equally many steps, so a few training windows may come twice.
        order = np.resize(rng.permutation(len(spans)), math.ceil(len(spans) / self.world) * self.world)
        mine = [(spans[i], int(rng.integers(2**31))) for i in order][self.rank :: self.world]
        for start in range(0, len(mine), self.size):
            yield mine[start : start + self.size]


class VideoDataModule(L.LightningDataModule):
    """Batches of cached videos that are already split. `pass_size` windows go through the model at once."""

    def __init__(self, source: VideoSource, splits: Mapping[str, Sequence[Video]], seed: int, pass_size: int) -> None:
        super().__init__()
        self.source, self.splits, self.seed, self.pass_size = source, splits, seed, pass_size
        self.use(None)

    def use(self, features: FeatureCache | None) -> None:
        """Give a frozen backbone's cached features in place of the frames that no augmentation changes."""
        self.features, source = features, self.source
        self.scoring = {
            name: ScoringSet(videos, source, features, source.frame_drop if name == "test" else 0, self.seed)
            for name, videos in self.splits.items()
            if name != "train"
        }

    def check_classes(self, names: Sequence[str]) -> None:
        """Refuse splits on which training or the headline metrics would mean nothing."""
        for name in names:
            videos = self.splits[name]
            timelines = [span.timeline(videos) for span in samples(videos, self.source.rate)]
            if not videos:
                lacks = "no videos"
            elif not any(timeline.imminent.any() for timeline in timelines):
                lacks = "one class only: no accident"
            elif not any(timeline.normal.any() for timeline in timelines):
                lacks = "one class only: no normal driving (before the onset and over 2 s before the accident)"
            else:
                continue
            sizes = ", ".join(f"{len(videos)} {name}" for name, videos in self.splits.items())
            raise UserError(
                f"{self.source.root or 'Simulated data'}: the {name} split has {lacks}. Videos: {sizes}.\n"
                "Add videos, or change the split column, --data.val_fraction, --data.test_fraction or --folds."
            )

    def train_dataloader(self) -> DataLoader[Any]:
        assert self.trainer is not None
        videos = self.splits["train"]
        listed = self.source.windows == "listed" and all(video.record.windows for video in videos)
        windows = list(samples(videos, self.source.rate)) if listed else WindowDraw(videos, self.source.frames)
        sampler = EpochSampler(windows, self.seed, self.pass_size, self.trainer.global_rank, self.trainer.world_size)
        return self._loader(TrainingSet(videos, self.source, self.features), sampler, 1)

    def val_dataloader(self) -> DataLoader[Any]:
        return self._scoring_loader("val")

    def test_dataloader(self) -> list[DataLoader[Any]]:
        return [self._scoring_loader(name) for name in self.scoring]

    def _scoring_loader(self, split: str) -> DataLoader[Any]:
        assert self.trainer is not None
        dataset = self.scoring[split]
        mine = range(self.trainer.global_rank, len(dataset), self.trainer.world_size)
        # A device without a batch would leave the others waiting. The callback drops the repeat.
        return self._loader(dataset, list(mine) or [0], 1 / 3)

    def _loader(self, dataset: Any, sampler: Any, share: float) -> DataLoader[Any]:
        assert self.trainer is not None
        on_gpu = self.trainer.strategy.root_device.type == "cuda"
        workers = self.source.workers
        if workers is None:  # On a CPU the model already keeps every core busy.
            workers = min(MAX_WORKERS, cores() // self.trainer.num_devices - 1) if on_gpu else 0
        workers = max(0, math.ceil(workers * share))
        return DataLoader(
            dataset,
            None,
            sampler=sampler,
            num_workers=workers,
            pin_memory=on_gpu,
            worker_init_fn=_one_thread,
            generator=torch.Generator(),  # Or starting a loader would draw from the numbers that dropout uses.
            persistent_workers=workers > 0,
        )
