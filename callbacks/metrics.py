"""A test's full figures, with their intervals and beside the controls. docs/metrics.md defines each."""

from typing import Any

import lightning as L

from roadrisk.core.errors import UserError
from roadrisk.metrics import anticipation_results, severity


class _Metrics(L.Callback):
    """After a test, `table` has the predictions, and `results` what a run's metrics.json has."""

    task: str
    metrics: Any  # The module with that job's `score_table`.

    def setup(self, trainer: L.Trainer, pl_module: Any, stage: str) -> None:
        if getattr(pl_module, "task", None) != self.task:
            raise UserError(f"{type(self).__name__} is for {self.task} models, and {type(pl_module).__name__} is none.")

    def on_test_epoch_end(self, trainer: L.Trainer, pl_module: Any) -> None:
        self.table = pl_module.predictions()
        self.results = results = self.metrics.score_table(self.table)
        split = results["split"]
        figures = {f"{split}/{name}": value for name, value in results[split].items()}
        low, high = results["intervals"].get("auc") or (None, None)
        figures |= {f"{split}/auc_low": low, f"{split}/auc_high": high}
        figures |= {f"controls/{name}/auc": control["auc"] for name, control in results["controls"].items()}
        pl_module.log_figures({name: float(value) for name, value in figures.items() if isinstance(value, int | float)})


class AnticipationMetrics(_Metrics):
    """For a video model."""

    task, metrics = "anticipation", anticipation_results


class SeverityMetrics(_Metrics):
    """For a severity model."""

    task, metrics = "severity", severity
