"""The bags, and the blend of their members."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch import Tensor, nn

from roadrisk.datamodules.tabular.preprocessing import Column
from roadrisk.lightning_modules.ensemble.categories import CategoryOrder
from roadrisk.lightning_modules.ensemble.perceptron import StepPerceptron
from roadrisk.lightning_modules.ensemble.trees import ClassTrees, StepTrees

Member = ClassTrees | StepPerceptron | StepTrees
# Of the squared distance from equal weights, against the loss summed over rows. Few rows say little about a blend.
PULL_TO_EQUAL = 5.0


class Bag(nn.Module):
    """One model of each kind, on the same rows. Rows (N, V) to their log probabilities (N, classes, members)."""

    def __init__(self, columns: Sequence[Column], members: Mapping[str, Member]) -> None:
        super().__init__()
        self.order, self.members = CategoryOrder(columns), nn.ModuleDict(members)

    def forward(self, x: Tensor) -> Tensor:
        ordered = self.order(x)
        return torch.stack([member(ordered) for member in self.members.values()], dim=-1)


class Blend(nn.Module):
    """Rows (N, V) to logits: the members' log probabilities, averaged over the bags and weighted by their kind."""

    weights: Tensor

    def __init__(self, bags: Sequence[Bag]) -> None:
        super().__init__()
        self.bags = nn.ModuleList(bags)
        self.register_buffer("weights", torch.zeros(len(bags[0].members)))

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([bag(x) for bag in self.bags]).mean(dim=0) @ self.weights


def log_loss(logits: np.ndarray, label: np.ndarray) -> float:
    return float(-log_softmax(logits, axis=1)[np.arange(len(label)), label].mean())


def fit_weights(log_p: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The weights, none below zero, with the lowest log loss of held-out rows (N, classes, members)."""
    equal = np.full(log_p.shape[-1], 1 / log_p.shape[-1])

    def loss(weights: np.ndarray) -> float:
        return log_loss(log_p @ weights, label) + PULL_TO_EQUAL * np.square(weights - equal).sum() / len(label)

    return minimize(loss, equal, bounds=[(0, None)] * len(equal)).x
