"""What a table run adds to the fold loop: the training-size curve, and its report."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.experiments.config import Config
from roadrisk.experiments.outcome import Outcome
from roadrisk.experiments.size_curve import size_curve
from roadrisk.experiments.task import Task
from roadrisk.experiments.tracking import Media
from roadrisk.lightning_modules.severity.cost import cost
from roadrisk.metrics.calibration import apply_rule
from roadrisk.metrics.severity import Rows, score_table
from roadrisk.reports import plotting, severity_figures, severity_fitting, severity_view


def _media(table: pl.DataFrame) -> Media:
    curves = severity_figures.class_curves(rows := Rows(table))
    return Media(
        {"micro-averaged" if k is None else rows.classes[k]: plotting.roc_points(c) for k, c in curves.items()}
    )


class SeverityTask(Task):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        if config.model["all_rows"] and config.protocol != "paper":
            raise UserError("--model.all_rows lets scaling and PCA see the test rows. It needs --protocol paper.")
        self.data.calibrates = config.model["calibrate"]
        self.models: list[Any] = []
        self.findings: list[dict[str, Any]] = []
        self.screening: pl.DataFrame | None = None

    def new_model(self, data: Any, inputs: Any = None) -> Any:
        if self.config.init and not self.model_class.DESCENDS:
            raise UserError(
                f"--init: {self.config.architecture} has no weights to go on from. Train it on all the rows."
            )
        return super().new_model(data, inputs)

    def notes(self) -> list[str]:
        return list(dict.fromkeys([*super().notes(), *self.guessed]))

    def check(self, model: Any, data: Any) -> None:
        self.guessed = model.inputs.check(data.source, data.records)

    def scored(self, outcome: Outcome, model: Any, data: Any) -> pl.DataFrame:
        self.models.append(model)
        if "train" in data.splits:
            self.findings.append(dict(model.findings))
            if self.screening is None:
                self.screening = data.screening()
                self.findings[0] |= {"sizes": size_curve(self, model, data)} if model.size_curve else {}
        return model.predictions()

    def publish(self, outcome: Outcome) -> None:
        model, records, screening = self.models[0], self.data.records, self.screening
        table = outcome.pooled(model.KEY, ("group", "label", "predicted"))
        if table["fold"].has_nulls():  # The mean of several folds' probabilities gets the mean of their rules.
            classes, rule = model.inputs.classes, np.mean([one.rule for one in self.models], axis=0)
            named = pl.Series(classes).gather(apply_rule(table[[f"p_{name}" for name in classes]].to_numpy(), rule))
            table = table.with_columns(predicted=pl.when(pl.col("fold").is_null()).then(named).otherwise("predicted"))
        outcome.facts |= {"steps": dict(records.steps), "lacking": records.lacking}
        outcome.facts["inputs"] = [column.name for column in model.inputs.preprocessing.columns]
        with model.threads():
            metrics = score_table(table) | {"cost": cost(model, records.rows)}
        metrics |= {"screening": None if screening is None else screening.to_dicts(), "fitting": self.findings}
        metrics |= {"kinds": records.kinds, "provenance": outcome.provenance()}
        rows = table.filter(split=metrics["split"])
        with plotting.style():
            figures = severity_figures.draw(rows, outcome.history, screening) | severity_fitting.draw(self.findings)
            pictures = plotting.as_png(figures, metrics["provenance"])
        outcome.publish(table, metrics, severity_view.view(metrics), pictures, partial(_media, rows))
