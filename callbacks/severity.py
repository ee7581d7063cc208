"""Logits into the predictions table, and validation's calibration, class rule and metrics."""

from typing import Any, ClassVar

import numpy as np
import polars as pl
import torch

from roadrisk.callbacks.collector import Collector
from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.datamodule import RowBatch
from roadrisk.lightning_modules.severity.base import SeverityModule
from roadrisk.metrics.calibration import apply_rule, fit_calibration, fit_rule
from roadrisk.metrics.severity import Rows, Severity


def predictions(table: pl.DataFrame, module: SeverityModule) -> pl.DataFrame:
    """The predictions table, from collected logits and the model's fitted calibration and rule."""
    p, classes = module.probabilities(torch.tensor(table["logits"].to_numpy())).numpy(), np.array(module.inputs.classes)
    named = {"label": classes[table["label"]], "predicted": classes[apply_rule(p, module.rule)]}
    named |= {f"p_{name}": column for name, column in zip(classes, p.T, strict=True)}
    return table.select("split", "id", "group").hstack(pl.DataFrame(named))


class SeverityCallback(Collector):
    KEY: ClassVar = ["split", "id"]

    def collect(self, split: str, data: pl.DataFrame, batch: RowBatch, outputs: torch.Tensor) -> None:
        if not outputs.isfinite().all():
            raise UserError("The model's output is not a number. Try a lower --model.lr.")
        rows = data.select("id", "group", "label")[batch.index.cpu().numpy()]
        self.parts.append(rows.with_columns(split=pl.lit(split), logits=pl.Series(outputs.double().numpy())))

    def validate(self, table: pl.DataFrame, module: Any) -> dict[str, float]:
        if module.calibrate:
            logits = np.concatenate([table["logits"].to_numpy(), module.held_out.x])
            label = np.concatenate([table["label"].to_numpy().astype(int), module.held_out.label])
            module.scale, module.offsets = fit_calibration(logits, label)
            module.rule = fit_rule(module.probabilities(torch.tensor(logits)).numpy(), label)
        rows = Rows(predictions(table, module))
        figures = Severity(rows, rows.probabilities, rows.predicted).point()
        return {"loss": figures["log_loss"]} | {name: figures[name] for name in ("auc", "accuracy", "macro_f1")}
