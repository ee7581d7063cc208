"""Bagging by cross-validation. The rows that a bag holds out stop its members, weigh them and calibrate the blend."""

import itertools
from typing import Any

import numpy as np
import torch

from roadrisk.core.console import in_parallel
from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.ensemble.network import Bag, Blend, Member, fit_weights, log_loss
from roadrisk.lightning_modules.ensemble.perceptron import StepPerceptron
from roadrisk.lightning_modules.ensemble.trees import ClassTrees, StepTrees
from roadrisk.lightning_modules.severity.estimator import Estimator
from roadrisk.lightning_modules.severity.training_rows import Labelled, TrainingRows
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
    FIXED = (*Estimator.FIXED, "rebalance")  # Made-up or weighted rows would spoil the held-out ones.
    network: Blend

    def __init__(
        self,
        bags: int = 5,
        n_estimators: int = 1000,
        learning_rate: float = 0.12,
        max_depth: int = 5,
        width: int = 64,
        **kwargs: Any,
    ) -> None:
        self.follow_recipe("ensemble", kwargs)
        super().__init__(rebalance="none", **kwargs)
        self.check_ranges(bags=(2, 50), max_depth=(3, RANGES["max_depth"][1]), width=(1, 4096))
        self.check_ranges(**{name: RANGES[name] for name in ("n_estimators", "learning_rate")})

    def build(self, inputs: TableSpec) -> Blend:
        o, columns, classes = self.hparams, inputs.preprocessing.columns, len(inputs.classes)

        def members() -> dict[str, Member]:
            shallow, deep = ({"eta": o.learning_rate, "max_depth": o.max_depth - less} for less in (2, 0))
            return {
                "class_trees": ClassTrees(classes, shallow, o.n_estimators),
                "step_network": StepPerceptron(columns, classes, o.width),
                "step_trees": StepTrees(classes, deep, o.n_estimators),
            }

        return Blend([Bag(columns, members()) for _ in range(o.bags)])

    def finish(self, given: TrainingRows) -> Labelled:
        bags: list[Any] = list(self.network.bags)
        rows, folds, kinds = given.train, given.folds(len(bags), "bags"), list(bags[0].members)
        seeds = np.random.default_rng(given.seed).integers(2**31, size=len(bags)).tolist()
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
        held_out = Labelled(log_p @ weights, rows.label)
        self.findings["blend"] = {
            "log_loss": log_loss(held_out.x, rows.label),
            "members": [
                {"member": kind, "weight": float(weights[i]), "log_loss": log_loss(log_p[..., i], rows.label)}
                for i, kind in enumerate(kinds)
            ],
        }
        return held_out
