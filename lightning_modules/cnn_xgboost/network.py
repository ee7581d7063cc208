"""The cascade of Fig. 6."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from roadrisk.lightning_modules.severity.xgboost_network import Booster

CHANNELS = (32, 64)
POOL = 2

Kernel = int | list[int]  # One size for both convolutions, or a size for each.


def extractor(width: int, kernel: Kernel, units: int, dropout: float) -> nn.Sequential:
    """Fig. 3 and Table 4 in one dimension: rows (N, width) to features (N, units).

    With 14 inputs and kernel 3, the lengths are 14, 12, 6, 4, 2 (Eq. 6).
    """
    layers: list[nn.Module] = [nn.Unflatten(1, (1, width))]
    sizes = [kernel] * len(CHANNELS) if isinstance(kernel, int) else kernel
    for channels, out, size in zip((1, *CHANNELS), CHANNELS, sizes, strict=False):
        # Valid, unless that would leave too little to pool.
        padding = math.ceil(max(0, POOL + size - 1 - width) / 2)
        convolution = nn.Conv1d(channels, out, size, padding=padding, bias=False)
        # Rounding up, so that the last of an odd number of inputs is not lost.
        layers += [convolution, nn.BatchNorm1d(out), nn.ReLU(), nn.MaxPool1d(POOL, ceil_mode=True)]
        width = math.ceil((width - size + 2 * padding + 1) / POOL)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(CHANNELS[-1] * width, units), nn.ReLU(), nn.Dropout(dropout))


class Cascade(nn.Module):
    """Rows (N, V) to logits: by the CNN's own last layer while it trains, and by the trees once there are some."""

    def __init__(self, variables: int, classes: int, kernel: Kernel, units: int, dropout: float) -> None:
        super().__init__()
        self.variables, self.classes, self.units, self.dropout = variables, classes, units, dropout
        self.trees = Booster()
        self.shape(variables, kernel)

    def shape(self, width: int, kernel: Kernel) -> None:
        """Start afresh. PCA and the kernel search decide these two, so the checkpoint holds them."""
        self.width, self.kernel = width, kernel
        self.reduction = nn.Linear(self.variables, width).requires_grad_(False)
        self.cnn = extractor(width, kernel, self.units, self.dropout)
        self.head = nn.Linear(self.units, self.classes)
        self.live = list(range(self.units))  # The features that the trees get.

    def get_extra_state(self) -> dict[str, Any]:
        return {"width": self.width, "kernel": self.kernel, "live": self.live}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        if (state["width"], state["kernel"]) != (self.width, self.kernel):
            self.shape(state["width"], state["kernel"])
        self.live = state["live"]

    def drop_dead_features(self, batches: Iterable[Tensor]) -> None:
        """At the paper's learning rate, about half of the units end at 0 for every row. Boosting is faster without."""
        self.live = list(range(self.units))
        fired = torch.stack([self.features(x).any(dim=0) for x in batches]).any(dim=0)
        self.live = fired.nonzero().flatten().tolist() or [0]

    def features(self, x: Tensor) -> Tensor:
        """What the trees read, computed in double precision.

        A threshold is some row's very value. Rounding that varied with the batch or the device would send such a row
        down different branches.
        """
        x = x.cpu().double()
        for part in (self.reduction, self.cnn):
            weights = {name: tensor.cpu().double() for name, tensor in part.state_dict().items()}
            x = torch.func.functional_call(part, weights, x)
        return x[:, self.live].float()

    def forward(self, x: Tensor) -> Tensor:
        if self.trees.booster is None:
            return self.head(self.cnn(self.reduction(x)))
        return self.trees(self.features(x)).to(x)
