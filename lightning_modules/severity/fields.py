"""A row of variables (N, V) in [0, 1] as an image (N, 1, size, size)."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

Encoding = Literal["gasf", "gadf", "recurrence", "markov"]


class FieldImage(nn.Module):
    """The V x V field of a row, with each variable repeated to fill the size.

    The two Gramian Angular Fields have rank 2, so they are made on the device from the V numbers.
    """

    def __init__(self, encoding: Encoding, variables: int, size: int) -> None:
        super().__init__()
        self.encoding = encoding
        self.size = max(size, variables)
        self.register_buffer("source", torch.arange(self.size) * variables // self.size, persistent=False)

    @property
    def differentiable(self) -> bool:
        return self.encoding in ("gasf", "gadf")

    def forward(self, x: Tensor) -> Tensor:
        source = self.get_buffer("source")
        if not self.differentiable:
            return self._by_pyts(x)[:, None, source[:, None], source]
        # Each value is the cosine of its angle.
        cos, sin = (part[:, source] for part in (x, (1 - x * x).clamp(min=0).sqrt()))
        if self.encoding == "gasf":
            return (cos[:, :, None] * cos[:, None] - sin[:, :, None] * sin[:, None])[:, None]
        return (sin[:, :, None] * cos[:, None] - cos[:, :, None] * sin[:, None])[:, None]

    def _by_pyts(self, x: Tensor) -> Tensor:
        from pyts import image  # It compiles for many seconds on import.

        # Quantile bins would collapse on rows that are mostly zeros and ones.
        field = (
            image.RecurrencePlot()
            if self.encoding == "recurrence"
            else image.MarkovTransitionField(strategy="uniform", n_bins=min(8, x.shape[1]))
        )
        return torch.from_numpy(np.asarray(field.transform(x.cpu().double().numpy()))).to(x)
