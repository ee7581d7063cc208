"""Grown by scikit-learn, and kept as arrays."""

import math
from typing import Any

from roadrisk.core.errors import check_range
from roadrisk.lightning_modules.severity.base import TableSpec
from roadrisk.lightning_modules.severity.estimator import Estimator
from roadrisk.lightning_modules.severity.training_rows import Lesson
from roadrisk.lightning_modules.severity.trees import Forest


class DecisionTree(Estimator):
    """One tree, split by entropy.

    Args:
        max_depth: Of the tree.
        min_leaf: The fewest rows in a leaf. Default: the square root of the training rows.
    """

    TAKES_MISSING = True
    network: Forest

    def __init__(self, inputs: TableSpec, max_depth: int = 8, min_leaf: int | None = None, **kwargs: Any) -> None:
        super().__init__(inputs, **kwargs)
        check_range("--model.max_depth", max_depth, 1, 100)
        check_range("--model.min_leaf", min_leaf, 1, 10**6)
        self.max_depth, self.min_leaf, self.network = max_depth, min_leaf, Forest()

    def finish(self, lesson: Lesson) -> None:
        from sklearn.tree import DecisionTreeClassifier

        rows = lesson.rebalanced
        limits = {"max_depth": self.max_depth, "min_samples_leaf": self.min_leaf or math.isqrt(len(rows.x))}
        tree = DecisionTreeClassifier(criterion="entropy", random_state=lesson.seed, **limits)
        self.network.adopt([tree.fit(rows.x, rows.label, self.row_weights(rows.label)).tree_])
