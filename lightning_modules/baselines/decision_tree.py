"""Grown by scikit-learn, and kept as arrays."""

import math
from typing import Any

from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.severity.estimator import Estimator
from roadrisk.lightning_modules.severity.training_rows import TrainingRows
from roadrisk.lightning_modules.severity.trees import Forest


class DecisionTree(Estimator):
    """One tree, split by entropy.

    Args:
        max_depth: Of the tree.
        min_leaf: The fewest rows in a leaf. Default: the square root of the training rows.
    """

    TAKES_MISSING = True
    network: Forest

    def __init__(self, max_depth: int = 8, min_leaf: int | None = None, **kwargs: Any) -> None:
        self.follow_recipe("decision-tree", kwargs)
        super().__init__(**kwargs)
        self.check_ranges(max_depth=(1, 100), min_leaf=(1, 10**6))
        self.max_depth, self.min_leaf = max_depth, min_leaf

    def build(self, inputs: TableSpec) -> Forest:
        return Forest()

    def finish(self, given: TrainingRows) -> None:
        from sklearn.tree import DecisionTreeClassifier

        rows = given.rebalanced
        limits = {"max_depth": self.max_depth, "min_samples_leaf": self.min_leaf or math.isqrt(len(rows.x))}
        tree = DecisionTreeClassifier(criterion="entropy", random_state=given.seed, **limits)
        self.network.adopt([tree.fit(rows.x, rows.label, self.row_weights(rows.label)).tree_])
