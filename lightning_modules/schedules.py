"""The learning-rate schedules."""

import math
from functools import partial
from typing import Any, Literal

import lightning as L
from torch.optim import Optimizer, lr_scheduler

from roadrisk.core.errors import UserError

Schedule = Literal["plateau", "step", "cosine", "warmup", "constant"]
WARMUP_EPOCHS, FINAL_LR = 10, 1e-5


def _warm_then_anneal(warmup: int, steps: int, floor: float, step: int) -> float:
    if step < warmup:
        return (step + 1) / warmup
    return floor + (1 - floor) * (1 + math.cos(math.pi * (step + 1 - warmup) / max(1, steps - warmup))) / 2


def by_steps(name: Schedule, optimizer: Optimizer, trainer: L.Trainer) -> dict[str, Any]:
    """`warmup` or `cosine`, over the whole of the Trainer's fit."""
    steps, rates = trainer.estimated_stepping_batches, [group["lr"] for group in optimizer.param_groups]
    if not 0 <= steps < math.inf:
        raise UserError(f"--model.schedule {name} needs an end. Give --trainer.max_epochs or --trainer.max_steps.")
    if name == "cosine":
        cosine = lr_scheduler.OneCycleLR(optimizer, rates, max(int(steps), 20), pct_start=0.1, cycle_momentum=False)
        return {"scheduler": cosine, "interval": "step"}
    warmup = round(steps * min(0.5, WARMUP_EPOCHS / max(trainer.max_epochs or 1, 1)))
    shapes = [partial(_warm_then_anneal, warmup, int(steps), FINAL_LR / max(rate, FINAL_LR)) for rate in rates]
    return {"scheduler": lr_scheduler.LambdaLR(optimizer, list(shapes)), "interval": "step"}
