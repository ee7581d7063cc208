"""The base of models that end in XGBoost: its options, and the order of its steps."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from roadrisk.core.console import say
from roadrisk.core.errors import UserError, check_range, option, suggest
from roadrisk.lightning_modules.severity.base import SeverityModule
from roadrisk.lightning_modules.severity.training_rows import Labelled, TrainingRows
from roadrisk.lightning_modules.severity.xgboost_network import Booster, parameters, search_grid

# What a grid may vary, and within which range.
RANGES = {
    "n_estimators": (1, 100_000),
    "learning_rate": (1e-4, 1),
    "max_depth": (1, 20),
    "colsample_bytree": (0.01, 1),
    "gamma": (0, 1e6),
    "subsample": (0.01, 1),
    "reg_alpha": (0, 1e6),
    "reg_lambda": (0, 1e6),
    "min_child_weight": (0, 1e6),
}
WHOLE = ("n_estimators", "max_depth")
# The paper names these six, and not their values. Each list has Table 7's.
GRID: dict[str, list[int | float]] = {
    "n_estimators": [50, 100, 200],
    "learning_rate": [0.05, 0.1],
    "max_depth": [2, 3],
    "colsample_bytree": [0.2, 0.4],
    "gamma": [0, 0.06],
    "subsample": [0.7, 1],
}
MAX_COMBINATIONS = 100_000
GRID_OPTION = option("grid")


def _check_grid(grid: dict[str, list[int | float]]) -> None:
    for name, values in grid.items():
        if name not in RANGES:
            raise UserError(f"{GRID_OPTION}: cannot vary {name}. {suggest(name, RANGES)}")
        if not values or (name in WHOLE and not all(isinstance(value, int) for value in values)):
            raise UserError(f"{GRID_OPTION}: {name} needs a list of {'whole ' * (name in WHOLE)}numbers, not {values}.")
        for value in values:
            check_range(f"{GRID_OPTION} {name}", value, *RANGES[name])
    check_range(f"The number of combinations in {GRID_OPTION}", math.prod(map(len, grid.values())), 1, MAX_COMBINATIONS)


class XGBoostModule(SeverityModule):
    """The defaults are Table 7 of the CNN-XGBoost paper, and otherwise XGBoost's.

    Args:
        n_estimators: Rounds of boosting.
        learning_rate: The factor on each round's trees.
        max_depth: Of each tree.
        colsample_bytree: The share of the features that a tree chooses from.
        gamma: The least gain for which a leaf is split.
        subsample: The share of the rows that a tree learns from.
        reg_alpha: L1 penalty on the leaves.
        reg_lambda: L2 penalty on the leaves.
        min_child_weight: The least sum of second derivatives in a leaf.
        max_bin: Thresholds to consider per feature.
        stop_rounds: Stop after this many rounds without a lower validation loss, and keep the best.
        grid_search: Choose the trees' options by cross-validation on the training rows.
        grid: The values to try, by option. Default: 96 combinations of the six that the paper searches.
        grid_by: What the grid search chooses by.
        search_folds: Folds of each search.
    """

    STAGED = True
    deep_shap, one_thread = False, True

    def __init__(
        self,
        n_estimators: int = 200,
        learning_rate: float = 0.1,
        max_depth: int = 3,
        colsample_bytree: float = 0.4,
        gamma: float = 0.06,
        subsample: float = 0.7,
        reg_alpha: float = 0.2,
        reg_lambda: float = 1.0,
        min_child_weight: float = 1.0,
        max_bin: int = 256,
        stop_rounds: int | None = None,
        grid_search: bool = False,
        grid: dict[str, list[int | float]] | None = None,
        grid_by: Literal["log_loss", "accuracy"] = "log_loss",
        search_folds: int = 5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        shape = (n_estimators, learning_rate, max_depth, colsample_bytree, gamma, subsample)
        self.settings = dict(zip(RANGES, (*shape, reg_alpha, reg_lambda, min_child_weight), strict=True))
        self.check_ranges(**RANGES, max_bin=(2, 2**16), stop_rounds=(1, 100_000), search_folds=(2, 100))
        if grid and not grid_search:
            raise UserError(f"{GRID_OPTION} is given, but the search is off. Add {option('grid_search')} true.")
        _check_grid(grid or {})
        self.grid = (grid or GRID) if grid_search else None
        self.max_bin, self.stop_rounds, self.grid_by, self.search_folds = max_bin, stop_rounds, grid_by, search_folds

    def boost(self, trees: Booster, given: TrainingRows, features: Callable[[np.ndarray], np.ndarray]) -> None:
        """Table 6, steps 7 to 10."""

        def extracted(rows: Labelled) -> Labelled:
            return Labelled(features(rows.x), rows.label)

        if self.stop_rounds and not len(given.val.x):
            raise UserError(f"{option('stop_rounds')} needs validation rows. Give a loader of them.")
        settings = parameters(len(self.inputs.classes), given.seed, given.device, self.max_bin) | self.settings
        if self.grid:
            results = search_grid(settings, self.grid, extracted(given.train), given.folds(self.search_folds))
            best = min(results, key=lambda row: -row["accuracy"] if self.grid_by == "accuracy" else row["log_loss"])
            chosen = {name: best[name] for name in self.grid}
            say(f"Grid search: {', '.join(f'{name} {value}' for name, value in chosen.items())}.")
            self.findings["grid_search"] = {"by": self.grid_by, "chosen": chosen, "results": results}
            self.settled |= chosen | {"grid_search": False, "grid": None}
            settings |= chosen
        rows = extracted(given.rebalanced)
        val = extracted(given.val) if len(given.val.x) else rows
        losses = trees.grow(settings, rows, self.row_weights(rows.label), val, self.stop_rounds)
        assert trees.booster
        self.findings["boosting"] = {
            "rounds": trees.booster.num_boosted_rounds(),
            "device": settings["device"],
        } | losses
