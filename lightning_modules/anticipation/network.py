"""What every video network offers: an encoder per frame and a head per window."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from roadrisk.datamodules.video.records import GAZE_SIZE
from roadrisk.lightning_modules.backbones.image import Backbone

WINDOWS_AT_ONCE = 256


class Encoded(NamedTuple):
    """What the encoder makes of N frames. Only `features` are kept for later frames."""

    features: Tensor  # (N, F)
    maps: Tensor | None = None  # (N, ...) what `decide` makes maps of: by default, the maps themselves
    shift: Tensor | None = None  # (N, ...) the same for the shift


class Decision(NamedTuple):
    logit: Tensor  # (N,)
    maps: Tensor | None  # (N, 64, 64) log-probabilities of where the risk is, or the driver looks
    shift: Tensor | None = None  # (N,) added to the logit of the alarm threshold, where that moves
    ttc_s: Tensor | None = None  # (N,) seconds until the collision, if one comes
    extra: Tensor | None = None  # (N, ...) for the model's own losses


def as_log_map(logits: Tensor) -> Tensor:
    """Logits (N, h, w) as log-probabilities (N, 64, 64)."""
    wide = F.interpolate(logits[:, None].float(), size=GAZE_SIZE, mode="bilinear")
    return wide.flatten(1).log_softmax(dim=1).view(-1, GAZE_SIZE, GAZE_SIZE)


def window_rows(starts: Tensor, ends: Tensor, length: int) -> Tensor:
    """Indices (B, length) from each start on. Those past a window's end repeat it."""
    return torch.minimum(starts[:, None] + torch.arange(length, device=ends.device), ends[:, None])


class AnticipationNetwork(nn.Module, ABC):
    """Training, testing, streaming and export all go through `encode`, `head` and `decide`, so they agree."""

    # Whether `head` also reads the later frames of its window, as only a paper's protocol allows.
    reads_ahead = False
    # Whether the maps say where the risk is. Other maps only predict gaze, and are scored where that is known.
    maps_risk = False

    @property
    def backbone(self) -> Backbone | None:
        """The backbone that the frames go to, and nowhere else. If it is frozen, `encode` may get its features."""
        return next((part for part in self.modules() if isinstance(part, Backbone)), None)

    def adapt(self, *, text: bool, gaze: bool) -> None:
        """Get ready to train on data that has, or lacks, sentences and gaze maps."""

    def embed_text(self, sentences: Sequence[str]) -> Tensor:
        """One embedding (S, ...) per sentence. The empty sentence stands for no text."""
        return next(self.parameters()).new_zeros(len(sentences), 0)

    @abstractmethod
    def encode(self, frames: Tensor, text: Tensor, gaze: Tensor | None, *, maps: bool) -> Encoded:
        """Encode uint8 RGB frames (N, H, W, 3), each on its own. With `--data.motion` they have 7 channels.

        Each has its row of `embed_text`, and perhaps a uint8 gaze map (N, 64, 64), where all zero is none.
        """

    @abstractmethod
    def head(self, features: Tensor) -> Tensor:
        """States (B, T, ...) of windows (B, T, F), starting from nothing. Step t sees steps 0 to t only."""

    def decide(self, states: Tensor, encoded: Encoded, *, maps: bool) -> Decision:
        """From each frame's state and encoding. By default the state is the logit."""
        return Decision(states, encoded.maps, encoded.shift)

    def head_at(self, features: Tensor, step: Tensor) -> Tensor:
        """The state (B, ...) of each window at its own step, from the steps up to that one."""
        return self.head(features)[torch.arange(features.shape[0], device=step.device), step]

    def window_states(self, features: Tensor, lengths: list[int]) -> Tensor:
        """States (N, ...) of windows that are packed end to end, (N, F)."""
        windows = features.split(lengths)
        if self.reads_ahead:  # It would read the padding.
            return torch.cat([self.head(window[None])[0] for window in windows])
        states = self.head(pad_sequence(list(windows), batch_first=True))
        return torch.cat([row[:length] for row, length in zip(states, lengths, strict=True)])

    def trailing_states(self, features: Tensor, starts: Tensor, ends: Tensor, window: int) -> Tensor:
        """The state at each of the frames `ends` of a sequence (T, F), from its frame of `starts` on."""
        return self.head_at(features[window_rows(starts, ends, window)], ends - starts)

    def sequence_states(self, features: Tensor, window: int) -> Tensor:
        """States (T, ...) of a sequence (T, F), each from the `window` frames that end at it."""
        states, count = [self.head(features[None, :window])[0]], len(features)
        if self.reads_ahead:  # Whole windows, one after another. The last reaches back for its full length.
            for start in range(window, count, window):
                stop = min(start + window, count)
                states.append(self.head(features[None, stop - window : stop])[0, start - stop :])
        elif count > window:
            for ends in torch.arange(window, count, device=features.device).split(WINDOWS_AT_ONCE):
                states.append(self.trailing_states(features, ends - window + 1, ends, window))
        return torch.cat(states)
