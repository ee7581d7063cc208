"""Rows for models that would otherwise read a category's place in its list as a quantity."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from roadrisk.datamodules.tabular.preprocessing import Column

CELLS_AT_ONCE = 2**24


class OneHot(nn.Module):
    """Rows (N, V) to (N, width): first the numbers, moved to [-1, 1], and then a 0 or 1 per value of each category."""

    order: Tensor
    counts: Tensor

    def __init__(self, columns: Sequence[Column]) -> None:
        super().__init__()
        self.numbers = [i for i, column in enumerate(columns) if not column.is_category]
        self.categories = [i for i, column in enumerate(columns) if column.is_category]
        self.sizes = [len(set(columns[i].scaled)) for i in self.categories]
        self.width = len(self.numbers) + sum(self.sizes)
        # On the device, or each step would wait for their copy.
        self.register_buffer("order", torch.tensor(self.numbers + self.categories), persistent=False)
        self.register_buffer("counts", torch.tensor(self.sizes, dtype=torch.long), persistent=False)

    def places(self, x: Tensor) -> Tensor:
        """Where each row's values (N, categories) stand among those of all categories."""
        values, sizes = x.index_select(1, self.order[len(self.numbers) :]), self.counts
        # A category's places are spread evenly over [0, 1].
        return (values * (sizes - 1)).round().long() + sizes.cumsum(0) - sizes

    def forward(self, x: Tensor) -> Tensor:
        hot = x.new_zeros(len(x), sum(self.sizes)).scatter(1, self.places(x), 1.0)
        return torch.cat([2 * x.index_select(1, self.order[: len(self.numbers)]) - 1, hot], dim=1)

    def design(self, x: np.ndarray) -> sparse.csr_array:
        """The same of a whole table, without storing its zeros."""
        parts = torch.from_numpy(x).split(CELLS_AT_ONCE // self.width + 1)
        return sparse.vstack([sparse.csr_array(self(part).numpy()) for part in parts], "csr", float)
