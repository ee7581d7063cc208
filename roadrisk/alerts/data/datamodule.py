"""Batches of labelled objects. The model opens a frame itself, since it may have seen it before."""

from collections.abc import Mapping, Sequence
from typing import Any

import lightning as L
import torch
from torch.utils.data import DataLoader, DistributedSampler

from roadrisk.alerts.data.records import OTHER, Example, Frame


class ObjectDataModule(L.LightningDataModule):
    """A training batch is `size` examples from any frames. A scoring batch is all of one frame's."""

    def __init__(self, splits: Mapping[str, Sequence[Frame]], size: int = 1, seed: int = 0) -> None:
        super().__init__()
        examples = {
            name: [[Example(frame, number) for number in range(len(frame.labels))] for frame in frames]
            for name, frames in splits.items()
        }
        self.training = [one for frame in examples.pop("train", []) for one in frame if one.label.kind != OTHER]
        self.scoring, self.size, self.seed = examples, size, seed

    def _processes(self) -> tuple[int, int]:
        return (self.trainer.world_size, self.trainer.global_rank) if self.trainer else (1, 0)

    def _scoring_loader(self, split: str) -> DataLoader:
        count, rank = self._processes()
        frames: Any = self.scoring[split][rank::count] or self.scoring[split][:1]  # Collectors drop repeats.
        return DataLoader(frames, batch_size=None, collate_fn=list)

    def train_dataloader(self) -> DataLoader:
        examples: Any = self.training
        sampler: DistributedSampler = DistributedSampler(examples, *self._processes(), seed=self.seed)
        return DataLoader(examples, self.size, sampler=sampler, collate_fn=list)

    def val_dataloader(self) -> DataLoader:
        return self._scoring_loader("val")

    def test_dataloader(self) -> list[DataLoader]:
        return [self._scoring_loader(split) for split in self.scoring]

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch
