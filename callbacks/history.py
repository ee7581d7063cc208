"""A line per epoch in the terminal, and the same figures for the report and the dashboard."""

import time
from collections.abc import Callable
from typing import Any

import lightning as L

from roadrisk.core.console import say

SHOWN = ("train/loss", "val/loss", "val/auc", "val/auc_matched", "val/precision", "val/recall", "val/macro_f1")


class History(L.Callback):
    def __init__(self, on_row: Callable[[dict[str, float]], None] = lambda _: None, fold: int = 1) -> None:
        self.on_row, self.fold = on_row, fold
        self.rows: list[dict[str, float]] = []

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for row in state_dict["rows"]:
            self.add(row)

    def add(self, row: dict[str, float]) -> None:
        self.rows.append(row)
        self.on_row(row)

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        self.started, self.items, self.validated = time.perf_counter(), 0, False
        self.lr = trainer.optimizers[0].param_groups[0]["lr"]

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        self.items += len(batch[0] if isinstance(batch, list | tuple) else batch) * trainer.world_size
        self.stepped = time.perf_counter()

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        self.validated = True

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        speed = self.items / (self.stepped - self.started)
        module.log_dict({f"speed/{module.UNIT}_per_s": speed, "train/lr": self.lr}, sync_dist=True)
        logged = trainer.callback_metrics.items()  # It keeps an earlier epoch's validation figures.
        row = {name: float(value) for name, value in logged if self.validated or not name.startswith("val/")}
        self.add({"fold": self.fold, "epoch": trainer.current_epoch + 1} | row)
        figures = "  ".join(f"{name} {row[name]:.3f}" for name in SHOWN if name in row)
        say(f"epoch {trainer.current_epoch + 1}/{trainer.max_epochs}  {figures}  {speed:.0f} {module.UNIT}/s")
