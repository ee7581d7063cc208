"""Fig. 10 of the CNN-XGBoost paper: how a model does with fewer training rows."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from roadrisk.core.console import console, say
from roadrisk.datamodules.splits import hold_out
from roadrisk.experiments.hardware import make_trainer
from roadrisk.experiments.task import Task
from roadrisk.lightning_modules.severity.base import SeverityModule
from roadrisk.metrics.ranking import plain_curve

STEP = 3
FEWEST_OF_A_CLASS = 2
MOST_SCORED = 10_000  # Of the training rows.


def _point(module: SeverityModule, splits: dict[str, pl.DataFrame]) -> dict[str, Any]:
    """Accuracy is of the likeliest class, as the paper's is."""
    rows = splits["train"]
    train, val = (module.labelled(part) for part in (rows.sample(min(len(rows), MOST_SCORED), seed=0), splits["val"]))
    p, counts = module.eval().score(val.x), np.bincount(val.label, minlength=len(module.inputs.classes))
    sides = ((column[val.label == k], column[val.label != k]) for k, column in enumerate(p.T))
    return {
        "rows": len(rows),
        "train_accuracy": float((module.score(train.x).argmax(axis=1) == train.label).mean()),
        "val_accuracy": float((p.argmax(axis=1) == val.label).mean()),
        "val_auc": float(np.mean([plain_curve(*side).auc() for side in sides])) if counts.all() else None,
        "val_majority": float(counts.max() / counts.sum()),
    }


def size_curve(task: Task, fitted: SeverityModule, data: Any) -> list[dict[str, Any]]:
    """The whole fit again on nested parts of the training crashes, with what the searches chose."""
    config, rows, points = task.config, data.splits["train"], [_point(fitted, data.splits)]
    task = copy.copy(task)
    task.config = replace(config, model=config.model | fitted.settled)
    options = config.trainer | {"enable_progress_bar": False, "callbacks": None, "logger": False, "profiler": None}
    for step in range(1, fitted.size_curve + 1):
        chosen = hold_out(dict.fromkeys(data.units.to_list(), ""), STEP**-step, config.seed)
        smaller = data.with_splits({"train": rows.filter(data.units.is_in(list(chosen))), "val": data.splits["val"]})
        if min(data.records.class_counts(smaller.splits["train"]).values()) < FEWEST_OF_A_CLASS:
            break
        say(f"For the training-size curve: {len(smaller.splits['train']):,} rows.")
        console.quiet = True
        try:
            model = task.new_model(smaller)
            make_trainer(options, half_on_cpu=model.HALF_ON_CPU).fit(model, datamodule=smaller)
        finally:
            console.quiet = False
        points.append(_point(model, smaller.splits))
    return points[::-1]
