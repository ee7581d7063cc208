"""The LightningModule of every severity model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional as F

from roadrisk.core.errors import check_range
from roadrisk.datamodules.tabular.datamodule import RowBatch
from roadrisk.datamodules.tabular.preprocessing import Preprocessing
from roadrisk.datamodules.tabular.rebalancing import smote
from roadrisk.lightning_modules.base import Module
from roadrisk.lightning_modules.severity.training_rows import Labelled, Lesson


@dataclass
class TableSpec:
    """A severity model's classes and its fitted preprocessing. It travels in the checkpoint."""

    classes: list[str]
    preprocessing: Preprocessing
    options: dict[str, Any] = field(default_factory=dict)
    # How the reader made the variables from a file's columns, so that it can do so again for new rows.
    schema: dict[str, Any] = field(default_factory=dict)

    @property
    def variables(self) -> int:
        return len(self.preprocessing.columns)

    def plain(self) -> dict[str, Any]:
        columns = self.preprocessing.plain()
        return {"classes": self.classes, "columns": columns, "options": self.options, "schema": self.schema}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "TableSpec":
        return cls(
            plain["classes"], Preprocessing.from_plain(plain["columns"]), plain["options"], plain.get("schema", {})
        )


class SeverityModule(Module):
    """A model's folder subclasses this, and sets `network`: rows (N, variables) in, logits (N, classes) out.

    Args:
        inputs: The classes and the preprocessing. Set by the run, from the training rows.
        rebalance: Weigh classes by their inverse share of the real rows, fill them up by SMOTE, both, or neither.
        calibrate: Fit probabilities and the class rule on validation. Otherwise: the raw softmax, and its argmax.
        monitor: The validation metric that picks the best checkpoint and stops training.
        size_curve: Fit this many more models, each on a third of the last one's training rows, for the report.
        all_rows: Fit scaling and PCA on all rows, the test's too. Only under --protocol paper.
    """

    task = "severity"
    Inputs = TableSpec
    FITTED = ("scale", "offsets", "rule")
    UNIT = "rows"
    HALF_ON_CPU = False
    # Whether the network is trained by gradient descent, and whether `prepare` and `finish` fit anything.
    DESCENDS: ClassVar[bool] = True
    STAGED: ClassVar[bool] = False
    # Whether a missing value reaches the network as NaN.
    TAKES_MISSING: ClassVar[bool] = False
    # Whether `roadrisk explain` has a DeepSHAP rule for every step of the network.
    deep_shap = True
    # Rows per forward pass that fit in a few gigabytes.
    pass_rows = 4096
    # Whether its steps are too small to share. Threads then only wait, and 20 times longer beside another program.
    one_thread = False

    def __init__(
        self,
        inputs: TableSpec,
        rebalance: Literal["none", "weights", "smote", "both"] = "none",
        calibrate: bool = True,
        monitor: Literal["loss", "auc", "macro_f1"] = "loss",
        size_curve: int = 0,
        all_rows: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(monitor, **kwargs)
        check_range("--model.size_curve", size_curve, 0, 10)
        self.inputs, self.rebalance, self.calibrate = inputs, rebalance, calibrate
        self.size_curve, self.all_rows = size_curve, all_rows
        # What the stages found, as plain data for the report; and the options that repeat the fit without searching.
        self.findings: dict[str, Any] = {}
        self.settled: dict[str, Any] = {}
        classes = len(inputs.classes)
        # Logits and labels of training rows, from parts that did not learn from them. They calibrate with validation's.
        self.held_out = Labelled(np.empty((0, classes)), np.empty(0, int))
        # Probabilities are softmax(scale * logits + offsets), and the class is the argmax of rule * probabilities.
        self.scale, self.offsets, self.rule = 1.0, [0.0] * classes, [1.0] * classes
        self.register_buffer("loss_weights", torch.ones(classes), persistent=False)

    @contextmanager
    def threads(self) -> Iterator[None]:
        """Within it, torch has the CPU threads that suit this model."""
        before = torch.get_num_threads()
        torch.set_num_threads(1 if self.one_thread else before)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def training_rows(self, x: np.ndarray, label: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows to learn from. With `both`, as in the paper, rare classes are corrected twice."""
        if self.rebalance in ("weights", "both"):
            counts = np.bincount(label)
            self.get_buffer("loss_weights").copy_(torch.tensor(counts.mean() / counts))
        if self.rebalance in ("smote", "both"):
            return smote(x, label, [column.is_category for column in self.inputs.preprocessing.columns], seed)
        return x, label

    def row_weights(self, label: np.ndarray) -> np.ndarray | None:
        return self.get_buffer("loss_weights").cpu().numpy()[label] if self.rebalance in ("weights", "both") else None

    def prepare(self, lesson: Lesson) -> None:
        """Fit what comes before gradient descent. One process does, and the others get its `state_dict`."""

    def finish(self, lesson: Lesson) -> None:
        """Likewise, fit what comes after gradient descent or stands in for it. Calibration follows."""

    def probabilities(self, logits: Tensor) -> Tensor:
        return (logits.double() * self.scale + logits.new_tensor(self.offsets, dtype=torch.float64)).softmax(dim=-1)

    def forward(self, x: Tensor) -> Tensor:
        """Calibrated probabilities (N, classes) of preprocessed rows."""
        return self.probabilities(self.network(x))

    def score(self, x: np.ndarray) -> np.ndarray:
        """`forward` for any number of rows, from and to NumPy."""
        with torch.no_grad():
            parts = torch.tensor(x, dtype=torch.float32).split(self.pass_rows)
            return torch.cat([self(part.to(self.device)).cpu() for part in parts]).numpy()

    def training_step(self, batch: RowBatch) -> Tensor:
        loss = F.cross_entropy(self.network(batch.x).float(), batch.label, self.get_buffer("loss_weights"))
        self.log("train/loss", loss, on_step=False, on_epoch=True, batch_size=len(batch), sync_dist=True)
        return loss

    def on_validation_start(self) -> None:
        """Each device has its own batch statistics, and the checkpoint will hold the first's."""
        for buffer in self.buffers() if self.trainer.world_size > 1 else []:
            dist.broadcast(buffer, 0)

    def validation_step(self, batch: RowBatch) -> Tensor:
        with torch.autocast(self.device.type, enabled=False):
            return self.network(batch.x).cpu()

    def test_step(self, batch: RowBatch, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self.validation_step(batch)
