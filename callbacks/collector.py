"""The base of callbacks that turn scoring steps into rows of the predictions table."""

import math
from typing import Any, ClassVar

import lightning as L
import polars as pl
import torch.distributed as dist

from roadrisk.core.errors import UserError


def gather(items: list[Any]) -> list[Any]:
    """The items of all processes, in the order of their ranks."""
    if not (dist.is_available() and dist.is_initialized()):
        return items
    everyone: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(everyone, items)
    return [item for theirs in everyone for item in theirs]


class Collector(L.Callback):
    """After a loop, `table` holds each row once, on every process."""

    KEY: ClassVar[list[str]]

    def __init__(self) -> None:
        self.parts: list[pl.DataFrame] = []
        self.table: pl.DataFrame | None = None

    def collect(self, split: str, data: Any, batch: Any, outputs: Any) -> None:
        """Add this batch's rows to `parts`. `data` is what the DataModule scores of that split."""
        raise NotImplementedError

    def validate(self, table: pl.DataFrame, module: Any) -> dict[str, float]:
        """Fit what is fitted on validation, and give the figures to log."""
        raise NotImplementedError

    def finish(self) -> None:
        parts, self.parts = gather(self.parts), []
        self.table = pl.concat(parts, how="diagonal").unique(self.KEY).sort(self.KEY).fill_nan(None) if parts else None

    def on_validation_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self.collect("val", trainer.datamodule.scoring["val"], batch, outputs)

    def on_validation_epoch_end(self, trainer: Any, module: Any) -> None:
        self.finish()
        if self.table is None or trainer.sanity_checking:
            return
        logged = {f"val/{name}": value for name, value in self.validate(self.table, module).items()}
        if math.isnan(logged[module.monitor]):
            raise UserError(f"{module.monitor} is undefined on this validation split. Try --model.monitor loss.")
        # Every process has the same table, so the same figures: the maximum is only a formality.
        module.log_dict(logged, sync_dist=True, reduce_fx="max")

    def on_test_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        split, data = list(trainer.datamodule.scoring.items())[dataloader_idx]
        self.collect(split, data, batch, outputs)

    def on_test_epoch_end(self, trainer: Any, module: Any) -> None:
        self.finish()
