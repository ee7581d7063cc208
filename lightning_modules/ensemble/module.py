"""Bagging by cross-validation. The rows that a bag holds out stop its members, weigh them and calibrate the blend."""

import itertools
from typing import Any

import numpy as np
import torch

from roadrisk.core.console import in_parallel
from roadrisk.core.errors import check_range
from roadrisk.lightning_modules.ensemble.network import Bag, Blend, Member, fit_weights, log_loss
from roadrisk.lightning_modules.ensemble.perceptron import StepPerceptron
from roadrisk.lightning_modules.ensemble.trees import ClassTrees, StepTrees
from roadrisk.lightning_modules.severity.base import TableSpec
from roadrisk.lightning_modules.severity.estimator import Estimator
from roadrisk.lightning_modules.severity.training_rows import Labelled, Lesson
from roadrisk.lightning_modules.severity.xgboost_module import RANGES


class Ensemble(Estimator):
    """Bagged boosted trees and small networks.

    Args:
        bags: Folds of the training crashes. Each bag learns from all but one.
        n_estimators: The most rounds of boosting.
        learning_rate: The factor on each round's trees.
        max_depth: Of the trees that all classes share. Those of a single class are two levels shallower.
        width: Hidden units of each network.
    """

    TAKES_MISSING = True
    network: Blend

    def __init__(
        self,
        inputs: TableSpec,
        bags: int = 5,
        n_estimators: int = 1000,
        learning_rate: float = 0.12,
        max_depth: int = 5,
        width: int = 64,
        **kwargs: Any,
    ) -> None:
        # Made-up or weighted rows would spoil the held-out ones.
        super().__init__(inputs, rebalance="none", **kwargs)
        check_range("--model.bags", bags, 2, 50)
        check_range("--model.n_estimators", n_estimators, *RANGES["n_estimators"])
        check_range("--model.learning_rate", learning_rate, *RANGES["learning_rate"])
        check_range("--model.max_depth", max_depth, 3, RANGES["max_depth"][1])
        check_range("--model.width", width, 1, 4096)
        columns, classes = inputs.preprocessing.columns, len(inputs.classes)

        def members() -> dict[str, Member]:
            return {
                "class_trees": ClassTrees(classes, {"eta": learning_rate, "max_depth": max_depth - 2}, n_estimators),
                "step_network": StepPerceptron(columns, classes, width),
                "step_trees": StepTrees(classes, {"eta": learning_rate, "max_depth": max_depth}, n_estimators),
            }

        self.network = Blend([Bag(columns, members()) for _ in range(bags)])

    def finish(self, lesson: Lesson) -> None:
        bags: list[Any] = list(self.network.bags)
        rows, folds, kinds = lesson.train, lesson.folds(len(bags), "--model.bags"), list(bags[0].members)
        seeds = np.random.default_rng(lesson.seed).integers(2**31, size=len(bags)).tolist()
        for bag, fold, seed in zip(bags, folds, seeds, strict=True):
            bag.order.fit(rows[~fold], seed)
        log_p = np.empty((len(rows.x), len(self.inputs.classes), len(kinds)))

        def fit(job: tuple[int, int]) -> None:
            index, kind = job
            member, fold = bags[index].members[kinds[kind]], folds[index]
            ordered = Labelled(bags[index].order(torch.from_numpy(rows.x)).numpy(), rows.label)
            member.fit(ordered[~fold], ordered[fold], seeds[index])
            with torch.no_grad():
                held = torch.from_numpy(ordered.x[fold]).split(self.pass_rows)
                log_p[fold, :, kind] = torch.cat([member(part) for part in held]).numpy()

        list(in_parallel(fit, list(itertools.product(range(len(bags)), range(len(kinds)))), "Fitting the bags"))
        weights = fit_weights(log_p, rows.label)
        self.network.weights.copy_(torch.from_numpy(weights))
        self.held_out = Labelled(log_p @ weights, rows.label)
        self.findings["blend"] = {
            "log_loss": log_loss(self.held_out.x, rows.label),
            "members": [
                {"member": kind, "weight": float(weights[i]), "log_loss": log_loss(log_p[..., i], rows.label)}
                for i, kind in enumerate(kinds)
            ],
        }
