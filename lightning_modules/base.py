"""What every model has: an optimiser, a schedule, a metric to watch, and a card in its checkpoint."""

import math
from functools import partial
from typing import Any, ClassVar, Literal

import lightning as L
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim import lr_scheduler

from roadrisk.core.errors import UserError, check_range, suggest

WARMUP_EPOCHS, FINAL_LR = 10, 1e-5


def _warm_then_anneal(warmup: int, steps: int, floor: float, step: int) -> float:
    if step < warmup:
        return (step + 1) / warmup
    return floor + (1 - floor) * (1 + math.cos(math.pi * (step + 1 - warmup) / max(1, steps - warmup))) / 2


class Module(L.LightningModule):
    """The base of both jobs' bases.

    Args:
        monitor: The validation metric that picks the best checkpoint and stops training.
        lr: The learning rate.
        lr_scales: Factors on `lr` for parts of the network, by attribute name.
        weight_decay: AdamW's. At 0 the optimiser is Adam.
        schedule: Halve the rate when validation stalls, divide it by 10 every 5 epochs, warm up and anneal, or keep it.
            `warmup` is CAMERA's: a rise over 10 epochs, or half of a shorter run, and a cosine down to 1e-5.
        patience: Epochs without a better `monitor` before training stops.
        keep: The epoch that becomes the model: the best by `monitor`, or the last.
    """

    task: ClassVar[str]
    # The type of the constructor's first argument, which says what the input is.
    # It has `plain`, `from_plain`, and `options`: the --data.* values that shaped it.
    Inputs: ClassVar[Any]
    # Attributes that are fitted on validation, and travel in the checkpoint.
    FITTED: ClassVar[tuple[str, ...]]
    UNIT: ClassVar[str]  # What a batch is made of.
    HALF_ON_CPU: ClassVar[bool] = True  # Whether bfloat16 pays, on a CPU that has it.
    network: nn.Module

    def __init__(
        self,
        monitor: str,
        lr: float = 1e-4,
        lr_scales: dict[str, float] | None = None,
        weight_decay: float = 0.0,
        schedule: Literal["plateau", "step", "cosine", "warmup", "constant"] = "plateau",
        patience: int = 15,
        keep: Literal["best", "last"] = "best",
    ) -> None:
        super().__init__()
        check_range("--model.lr", lr, 0, 1)
        check_range("--model.weight_decay", weight_decay, 0, 100)
        check_range("--model.patience", patience, 1, 10_000)
        self.lr, self.lr_scales, self.weight_decay, self.schedule = lr, lr_scales or {}, weight_decay, schedule
        self.monitor, self.patience, self.keep = f"val/{monitor}", patience, keep
        self.monitor_mode: Literal["min", "max"] = "min" if monitor == "loss" else "max"
        # What rebuilds this model, and what it was fitted on. See checkpoints.py.
        self.card: dict[str, Any] = {}

    def check_parts(self) -> None:
        parts = dict(self.network.named_children())
        for name in self.lr_scales.keys() - parts.keys():
            raise UserError(f"--model.lr_scales: the network has no part {name}. {suggest(name, parts)}")

    def configure_optimizers(self) -> OptimizerLRScheduler:
        by_rate: dict[float, list[Tensor]] = {}
        for name, weight in self.network.named_parameters():
            if weight.requires_grad:
                by_rate.setdefault(self.lr * self.lr_scales.get(name.split(".")[0], 1), []).append(weight)
        groups = [{"params": weights, "lr": rate} for rate, weights in by_rate.items()]
        # The fused step unscales float16 gradients itself, which would be after they are clipped.
        optimizer = torch.optim.AdamW(
            groups, weight_decay=self.weight_decay, fused=self.trainer.precision != "16-mixed"
        )
        schedule: Any
        if self.schedule == "constant":
            return optimizer
        if self.schedule == "plateau":
            plateau = lr_scheduler.ReduceLROnPlateau(optimizer, self.monitor_mode, 0.5, self.patience // 3)
            every = self.trainer.check_val_every_n_epoch or 1
            schedule = {"scheduler": plateau, "monitor": self.monitor, "frequency": every, "strict": False}
        elif self.schedule == "step":
            schedule = lr_scheduler.StepLR(optimizer, 5, 0.1)
        elif self.schedule == "warmup":
            steps = int(self.trainer.estimated_stepping_batches)
            warmup = round(steps * min(0.5, WARMUP_EPOCHS / max(self.trainer.max_epochs or 1, 1)))
            shapes = [partial(_warm_then_anneal, warmup, steps, FINAL_LR / max(rate, FINAL_LR)) for rate in by_rate]
            schedule = {"scheduler": lr_scheduler.LambdaLR(optimizer, list(shapes)), "interval": "step"}
        else:
            steps = max(int(self.trainer.estimated_stepping_batches), 20)
            cosine = lr_scheduler.OneCycleLR(optimizer, list(by_rate), steps, pct_start=0.1, cycle_momentum=False)
            schedule = {"scheduler": cosine, "interval": "step"}
        return {"optimizer": optimizer, "lr_scheduler": schedule}

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        """Lightning's own refuses any fused optimiser, though only float16 needs it to."""
        if gradient_clip_val:
            clip = nn.utils.clip_grad_value_ if gradient_clip_algorithm == "value" else nn.utils.clip_grad_norm_
            clip(self.parameters(), gradient_clip_val)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["roadrisk"] = self.card | {"fitted": {name: getattr(self, name) for name in self.FITTED}}
