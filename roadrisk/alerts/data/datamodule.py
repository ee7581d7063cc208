"""The DataModule of labelled objects. The model opens a frame itself, since it may have seen it before."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from roadrisk.alerts.data.partition import seen_groups, split_frames
from roadrisk.alerts.data.records import OTHER, Example, Frame
from roadrisk.alerts.data.source import ObjectSource, describe, summarise
from roadrisk.core.arrays import Mask
from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.datamodules.base import DataModule, Seen, Splits
from roadrisk.datamodules.loader import Loader

PASS_SIZE = 16


@dataclass
class Examples:
    """A batch. Indexing it by a list gives those of its examples."""

    split: str
    each: list[Example]

    @classmethod
    def of(cls, split: str, frames: Sequence[Frame]) -> "Examples":
        return cls(split, [Example(frame, number) for frame in frames for number in range(len(frame.labels))])

    def __len__(self) -> int:
        return len(self.each)

    def __getitem__(self, chosen: Sequence[int]) -> "Examples":
        return Examples(self.split, [self.each[index] for index in chosen])


class ObjectDataModule(DataModule):
    """A training batch has road users from any frames. A scoring batch has all the objects of one frame."""

    UNIT = "frames"
    source: ObjectSource

    def test_pool(self) -> list[Frame]:
        data = self.source.read()
        say(describe(summarise(data) | {"notes": []}))
        self.frames, self.notes = data.frames, list(data.notes)
        if data.skipped:
            self.notes.append(f"{len(data.skipped)} bad frames are left out: {', '.join(data.skipped)}.")
        return self.frames

    def draw(self, seen: Seen, folds: int) -> list[Splits]:
        drawn = split_frames(self.test_pool(), self.source, self.seed, folds, set(seen.names))
        for name in ("train", "val"):
            if any(all(label.kind == OTHER for frame in splits[name] for label in frame.labels) for splits in drawn):
                raise UserError(f"The {name} split has no road user. Give more data, or another --seed.")
        return drawn

    def among(self, seen: Seen, part: list[Frame]) -> Mask:
        groups = seen_groups(self.frames, set(seen.names))
        return np.array([frame.group in groups for frame in part])

    def remember(self, seen: Seen) -> Seen:
        frames = [*self.splits["train"], *self.splits["val"]]
        return Seen([*seen.names, *sorted({name for frame in frames for name in (frame.group, frame.fingerprint)})])

    def describe(self, part: list[Frame]) -> str:
        return repr([(frame.fingerprint, frame.labels) for frame in part])

    def train_dataloader(self) -> Loader:
        self._ready(split=True)
        examples, size = Examples.of("train", self.splits["train"]), self.pass_size(PASS_SIZE)
        users = np.flatnonzero([one.label.kind != OTHER for one in examples.each])
        rank, world = self.processes

        def plan() -> list[np.ndarray]:
            mine = users[self.shuffled(len(users), self.epoch_numbers())[rank::world]]
            return [mine[start : start + size] for start in range(0, len(mine), size)]

        return Loader(examples, plan)

    def scoring_loader(self, split: str, part: list[Frame]) -> Loader:
        return Loader([Examples.of(split, [frame]) for frame in part], lambda: self.share(len(part)))

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return batch
