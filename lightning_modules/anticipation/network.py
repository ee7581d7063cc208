"""What every video network offers: an encoder per frame and a head per window."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

WINDOWS_AT_ONCE = 256


class Encoded(NamedTuple):
    features: Tensor  # (N, F)
    maps: Tensor | None  # (N, 64, 64) log-probabilities of where the driver looks


class AnticipationNetwork(nn.Module, ABC):
    """Training, testing and streaming all go through `encode` and `head`, so they agree."""

    def adapt(self, *, text: bool, gaze: bool) -> None:
        """Get ready to train on data that has, or lacks, sentences and gaze maps."""

    def embed_text(self, sentences: Sequence[str]) -> Tensor:
        """One embedding (S, ...) per sentence. The empty sentence stands for no text."""
        return next(self.parameters()).new_zeros(len(sentences), 0)

    @abstractmethod
    def encode(self, frames: Tensor, text: Tensor, *, maps: bool) -> Encoded:
        """Encode uint8 RGB frames (N, H, W, 3), each with its own row of `embed_text` and on its own."""

    @abstractmethod
    def head(self, features: Tensor) -> Tensor:
        """Logits (B, T) of windows (B, T, F), from an empty state. Step t sees steps 0 to t only."""

    def trailing_logits(self, features: Tensor, window: int) -> Tensor:
        """Logits (T,) of a sequence (T, F), each from the `window` frames that end at it."""
        logits = [self.head(features[None, :window])[0]]
        if len(features) > window:
            later = features[1:].unfold(0, window, 1).transpose(1, 2)
            logits += [self.head(part.contiguous())[:, -1] for part in later.split(WINDOWS_AT_ONCE)]
        return torch.cat(logits)
