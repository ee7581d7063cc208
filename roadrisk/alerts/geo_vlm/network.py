"""Low-rank adapters (LoRA): all that fine-tuning changes, and all that its checkpoint holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn


class Adapters(nn.Module):
    """Adds a correction of that rank to each linear map in the last `layers` of a decoder, which it does not own.

    Gradients stop at the first adapted layer, so the others cost a forward pass only.
    """

    def __init__(self, decoder: Any, layers: int, rank: int) -> None:
        super().__init__()
        self.active = True
        self.pairs = nn.ModuleList()
        for linear in decoder.layers[-layers:].modules():
            if isinstance(linear, nn.Linear):
                down, up = nn.Linear(linear.in_features, rank, False), nn.Linear(rank, linear.out_features, False)
                nn.init.zeros_(up.weight)
                self.pairs.append(pair := nn.Sequential(down, up))
                linear.register_forward_hook(lambda _, x, y, pair=pair: self._correct(pair, x[0], y))

    def _correct(self, pair: nn.Module, x: Tensor, y: Tensor) -> Tensor:
        return y + pair(x.float()).to(y.dtype) if self.active else y

    @contextmanager
    def off(self) -> Iterator[None]:
        """The stock model."""
        self.active = False
        try:
            yield
        finally:
            self.active = True
