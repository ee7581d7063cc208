"""The base of severity models that have no gradient descent."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.datamodule import RowBatch
from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.severity.base import SeverityModule


class Estimator(SeverityModule):
    """Fitted all at once by `finish`, as a fit starts. One idle step follows, and then validation and checkpoints."""

    DESCENDS, STAGED = False, True
    FIXED: ClassVar[tuple[str, ...]] = ("monitor", "lr", "lr_scales", "weight_decay", "schedule", "patience", "keep")
    deep_shap, one_thread = False, True

    def __init__(self, inputs: TableSpec | None = None, **kwargs: Any) -> None:
        # Naming the optimiser's options here takes them off the command line.
        super().__init__(
            inputs,
            monitor="loss",
            lr=0,
            lr_scales=None,
            weight_decay=0,
            schedule="constant",
            patience=1,
            keep="last",
            **kwargs,
        )
        self.idle = nn.Parameter(torch.zeros(1))  # An optimiser and DDP both need one.

    def setup(self, stage: str) -> None:
        if stage == "fit" and self.finished:
            if not (self.data and self.data.seen.same_fit(self.seen)):
                raise UserError(f"{self.architecture()} has no weights to go on from. Train a new one on all the rows.")
            self.discard_network()
        super().setup(stage)

    def start_fit(self) -> None:
        super().start_fit()
        self._on_first_process(self.conclude)
        self.train().network.requires_grad_(False)

    def state_in(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        return {"idle": self.idle} | super().state_in(checkpoint)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD([self.idle], 0, fused=True)

    def training_step(self, batch: RowBatch) -> Tensor:
        self.trainer.should_stop = True
        return 0 * self.idle.sum()
