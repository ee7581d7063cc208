"""The base of callbacks that turn scoring steps into rows of the predictions table."""

from typing import Any

import lightning as L
import polars as pl
import torch.distributed as dist

from datamodules.video.batches import ScoringBatch, ScoringSet
from lightning_modules.anticipation.base import Scores

KEY = ["split", "sample", "time_s"]


def gather(items: list[Any]) -> list[Any]:
    """The items of all processes, in the order of their ranks."""
    if not (dist.is_available() and dist.is_initialized()):
        return items
    everyone: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(everyone, items)
    return [item for theirs in everyone for item in theirs]


class Collector(L.Callback):
    """After a test loop, `table` holds each row once, on every process."""

    def __init__(self) -> None:
        self.parts: list[pl.DataFrame] = []
        self.table: pl.DataFrame | None = None

    def collect(self, data: ScoringSet, batch: ScoringBatch, scores: Scores) -> None:
        """Add this batch's rows to `parts`."""
        raise NotImplementedError

    def finish(self) -> None:
        parts, self.parts = gather(self.parts), []
        self.table = pl.concat(parts).unique(KEY).sort(KEY).fill_nan(None) if parts else None

    def on_test_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self.collect(trainer.test_dataloaders[dataloader_idx].dataset, batch, outputs)

    def on_test_epoch_end(self, trainer: Any, module: Any) -> None:
        self.finish()
