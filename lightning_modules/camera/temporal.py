"""Section 3.5: the state H_t (B, T, 2d) of windows of pooled features (B, T, 2c)."""

import torch
from torch import Tensor, nn


class BiGRU(nn.Module):
    """Eq. 4-6 are a GRU's gates, candidate and update.

    By default H_t is of the window up to t: the forward GRU reads that from its start, and the backward one
    from t back to its start. With `reads_ahead` the backward GRU comes from the window's end, as in the paper.
    """

    def __init__(self, width: int, hidden: int, *, reads_ahead: bool) -> None:
        super().__init__()
        self.reads_ahead = reads_ahead
        self.forwards, self.backwards = (nn.GRU(width, hidden, batch_first=True) for _ in range(2))

    def _back_from(self, x: Tensor, row: Tensor, step: Tensor) -> Tensor:
        """The backward state of each of the windows `row`, when nothing after its `step` is known."""
        if self.reads_ahead:
            return self.backwards(x[row, step][:, None])[0][:, 0]
        earlier = (step[:, None] - torch.arange(x.shape[1], device=x.device)).clamp(min=0)
        # index_select, since the gradient of plain indexing is summed in no fixed order.
        reversed_prefixes = x.flatten(0, 1).index_select(0, (row[:, None] * x.shape[1] + earlier).flatten())
        states = self.backwards(reversed_prefixes.unflatten(0, earlier.shape))[0]
        return states[torch.arange(step.shape[0], device=x.device), step]

    def forward(self, x: Tensor) -> Tensor:
        if self.reads_ahead:
            backward = self.backwards(x.flip(1))[0].flip(1)
        else:
            each = torch.arange(x.shape[0] * x.shape[1], device=x.device)
            backward = self._back_from(x, each // x.shape[1], each % x.shape[1]).unflatten(0, x.shape[:2])
        return torch.cat([self.forwards(x)[0], backward], dim=-1)

    def at(self, x: Tensor, step: Tensor) -> Tensor:
        row = torch.arange(x.shape[0], device=x.device)
        return torch.cat([self.forwards(x)[0][row, step], self._back_from(x, row, step)], dim=-1)


class FrameByFrame(nn.Module):
    """In place of the Bi-GRU, in Table 5's model C."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.linear = nn.Linear(width, 2 * hidden)

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x).tanh()

    def at(self, x: Tensor, step: Tensor) -> Tensor:
        return self(x[torch.arange(x.shape[0], device=x.device), step])
