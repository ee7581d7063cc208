"""A bag's own order of the categories."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from roadrisk.datamodules.tabular.preprocessing import MISSING, PRIOR_ROWS, Column
from roadrisk.lightning_modules.severity.one_hot import OneHot
from roadrisk.lightning_modules.severity.training_rows import Labelled


class CategoryOrder(nn.Module):
    """Rows (N, V) to the same, with each category's values in the order of their severity, and missing as a value.

    The preprocessing's order knows the outcomes of all training rows. Left so, it would flatter the rows that a bag
    holds out, and they decide when to stop and how to calibrate.
    """

    missing: Tensor
    scaled: Tensor

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        self.layout = OneHot(columns)
        missing = [dict(zip(c.values, c.scaled, strict=True)).get(MISSING, c.fallback) for c in columns]
        self.register_buffer("missing", torch.tensor(missing), persistent=False)
        self.register_buffer("scaled", torch.zeros(sum(self.layout.sizes)))

    def _places(self, x: Tensor) -> Tensor:
        return self.layout.places(torch.where(x.isnan(), self.missing, x))

    def fit(self, rows: Labelled, seed: int) -> None:
        places, total = self._places(torch.from_numpy(rows.x)).numpy(), len(self.scaled)
        excess = np.bincount(places.ravel(), (rows.label - rows.label.mean()).repeat(places.shape[1]), total)
        severity = excess / (np.bincount(places.ravel(), minlength=total) + PRIOR_ROWS)
        # Chance breaks ties, since the old order must not.
        chance, variable = (
            np.random.default_rng(seed).random(total),
            np.arange(places.shape[1]).repeat(self.layout.sizes),
        )
        spread = [place for size in self.layout.sizes for place in np.linspace(0, 1, size).tolist()]
        self.scaled[np.lexsort([chance, severity, variable])] = torch.tensor(spread)

    def forward(self, x: Tensor) -> Tensor:
        ordered = x.clone()
        ordered[:, self.layout.categories] = self.scaled[self._places(x)].to(x)
        return ordered
