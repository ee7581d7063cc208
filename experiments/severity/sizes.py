"""Fig. 10 of the CNN-XGBoost paper: how a model does with fewer training rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from roadrisk.core.console import console, say
from roadrisk.datamodules.splits import hold_out
from roadrisk.experiments.severity.learning import Learner, labelled
from roadrisk.lightning_modules.severity.base import SeverityModule
from roadrisk.metrics.ranking import plain_curve

STEP = 3
FEWEST_OF_A_CLASS = 2
MOST_SCORED = 10_000  # Of the training rows.


def _point(module: SeverityModule, splits: dict[str, pl.DataFrame]) -> dict[str, Any]:
    """Accuracy is of the likeliest class, as the paper's is."""
    preprocessing, rows = module.inputs.preprocessing, splits["train"]
    train, val = (
        labelled(preprocessing, rows.sample(min(len(rows), MOST_SCORED), seed=0)),
        labelled(preprocessing, splits["val"]),
    )
    p, counts = module.eval().score(val.x), np.bincount(val.label, minlength=len(module.inputs.classes))
    sides = ((column[val.label == k], column[val.label != k]) for k, column in enumerate(p.T))
    return {
        "rows": len(rows),
        "train_accuracy": float((module.score(train.x).argmax(axis=1) == train.label).mean()),
        "val_accuracy": float((p.argmax(axis=1) == val.label).mean()),
        "val_auc": float(np.mean([plain_curve(*side).auc() for side in sides])) if counts.all() else None,
        "val_majority": float(counts.max() / counts.sum()),
    }


def size_curve(
    learner: Learner, fitted: SeverityModule, settled: dict[str, Any], size: int, passes: int
) -> list[dict[str, Any]]:
    """The whole fit again on nested parts of the training crashes, with what the searches chose."""
    config, rows, units = learner.config, learner.splits["train"], learner.units
    quiet = {"enable_progress_bar": False}
    config = replace(config, model=config.model | settled, trainer=config.trainer | quiet)
    points = [_point(fitted, learner.splits)]
    for step in range(1, fitted.size_curve + 1):
        chosen = hold_out(dict.fromkeys(units.to_list(), ""), STEP**-step, config.seed)
        splits = {"train": rows.filter(units.is_in(list(chosen))), "val": learner.splits["val"]}
        if min(learner.records.class_counts(splits["train"]).values()) < FEWEST_OF_A_CLASS:
            break
        say(f"For the training-size curve: {len(splits['train']):,} rows.")
        smaller = replace(learner, config=config, splits=splits)
        module = smaller.new_model()
        console.quiet = True
        try:
            smaller.in_stages(module, size, passes, [])
        finally:
            console.quiet = False
        points.append(_point(module, splits))
    return points[::-1]
