"""Grown by scikit-learn, and kept as arrays."""

from typing import Any

from roadrisk.core.console import cores, with_progress
from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.severity.estimator import Estimator
from roadrisk.lightning_modules.severity.training_rows import TrainingRows
from roadrisk.lightning_modules.severity.trees import Forest

ROUNDS = 4  # The forest grows in parts, to show progress.


class RandomForest(Estimator):
    """A random forest.

    Args:
        n_estimators: Trees.
        max_depth: Of each tree.
        min_leaf: The fewest rows in a leaf.
        max_features: The share of the variables that each split chooses from.
    """

    TAKES_MISSING = True
    network: Forest

    def __init__(
        self, n_estimators: int = 200, max_depth: int = 12, min_leaf: int = 20, max_features: float = 0.3, **kwargs: Any
    ) -> None:
        self.follow_recipe("random-forest", kwargs)
        super().__init__(**kwargs)
        self.check_ranges(n_estimators=(1, 10_000), max_depth=(1, 100), min_leaf=(1, 10**6), max_features=(0.001, 1))
        self.n_estimators = n_estimators
        self.limits = {"max_depth": max_depth, "min_samples_leaf": min_leaf, "max_features": float(max_features)}

    def build(self, inputs: TableSpec) -> Forest:
        return Forest()

    def finish(self, given: TrainingRows) -> None:
        from sklearn.ensemble import RandomForestClassifier

        rows = given.rebalanced
        forest = RandomForestClassifier(**self.limits, random_state=given.seed, n_jobs=cores(), warm_start=True)
        sizes = sorted({max(1, self.n_estimators * part // ROUNDS) for part in range(1, ROUNDS + 1)})
        for size in with_progress(sizes, len(sizes), "Growing the forest"):
            forest.set_params(n_estimators=size).fit(rows.x, rows.label, self.row_weights(rows.label))
        self.network.adopt([tree.tree_ for tree in forest.estimators_])
