"""Table 4, and Table 6's steps 2 to 4: scoring kernel sizes."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from roadrisk.core.console import with_progress
from roadrisk.lightning_modules.cnn_xgboost.network import Kernel
from roadrisk.lightning_modules.severity.training_rows import Labelled

SCORING_ROWS = 4096


def mape(label: np.ndarray, predicted: np.ndarray) -> float:
    """In per cent, on classes numbered from 1, since it is undefined for a class 0."""
    return float(100 * np.mean(np.abs(predicted - label) / (label + 1)))


def cross_validate(
    build: Callable[[Kernel], nn.Module],
    kernels: Sequence[Kernel],
    rows: Labelled,
    folds: Sequence[np.ndarray],
    *,
    epochs: int,
    batch_size: int,
    lr: float,
) -> list[list[float]]:
    """Each kernel size's MAPE in each fold. It runs within one process of a run, and so has its own small loop."""
    found: list[list[float]] = [[] for _ in kernels]
    jobs = list(itertools.product(zip(kernels, found, strict=True), folds))
    for (kernel, mapes), held in with_progress(jobs, len(jobs), "Kernel search"):
        network = build(kernel)
        optimizer = torch.optim.Adam(network.parameters(), lr, fused=True)
        device = next(network.parameters()).device
        x, label, held_x = (
            torch.tensor(part, device=device) for part in (rows.x[~held], rows.label[~held], rows.x[held])
        )
        for _ in range(epochs):
            for batch in torch.randperm(len(x), device=device).tensor_split(max(1, len(x) // batch_size)):
                optimizer.zero_grad()
                F.cross_entropy(network(x[batch]), label[batch]).backward()
                optimizer.step()
        with torch.no_grad():
            predicted = torch.cat([network.eval()(part).argmax(dim=1) for part in held_x.split(SCORING_ROWS)])
        mapes.append(mape(rows.label[held], predicted.cpu().numpy()))
    return found
