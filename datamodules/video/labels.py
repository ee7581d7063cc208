"""What a frame is, given its time and its accident. Training and metrics share these definitions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from roadrisk.core.arrays import Floats, Mask
from roadrisk.datamodules.video.records import Event

IMMINENT_S = 1.0
NORMAL_BEFORE_S = 2.0
TRAINED_AFTER_S = 1.0
AFTERMATH_S = 5.0


@dataclass
class Timeline:
    """Frames' times, with the accident and onset that each is measured against. NaN is none."""

    time_s: Floats
    accident_s: Floats
    onset_s: Floats

    @classmethod
    def of(cls, time_s: Floats, events: Sequence[Event]) -> "Timeline":
        """A frame belongs to the next event, unless it lies in the aftermath of one or after the last."""
        if not events:
            return cls(time_s, np.full_like(time_s, np.nan), np.full_like(time_s, np.nan))
        accidents, onsets = np.array([(e.accident_s, e.onset_s) for e in sorted(events)], dtype=float).T
        index = np.minimum(np.searchsorted(accidents, time_s, side="right"), len(events) - 1)
        aftermath = (index > 0) & (time_s < accidents[index - 1] + AFTERMATH_S)
        index -= aftermath & cls(time_s, accidents[index], onsets[index]).normal
        return cls(time_s, accidents[index], onsets[index])

    @property
    def lead_s(self) -> Floats:
        """Seconds until the accident, rounded so that 2.4 - 1.4 is 1."""
        return np.round(self.accident_s - self.time_s, 6)

    @property
    def after_onset(self) -> Mask:
        return np.round(self.time_s - self.onset_s, 6) >= 0

    @property
    def normal(self) -> Mask:
        """No accident, or before the onset and over 2 s before the accident."""
        return np.isnan(self.accident_s) | ((self.lead_s > NORMAL_BEFORE_S) & ~self.after_onset)

    @property
    def imminent(self) -> Mask:
        """In the last second before the accident."""
        return (self.lead_s > 0) & (self.lead_s <= IMMINENT_S)

    @property
    def warnable(self) -> Mask:
        """Where an alarm counts as a warning: from the onset, or without one from 2 s before."""
        return (self.lead_s > 0) & np.where(np.isnan(self.onset_s), ~self.normal, self.after_onset)

    @property
    def trainable(self) -> Mask:
        """All but the aftermath, which is neither normal driving nor a risk to come."""
        return ~(self.lead_s < -TRAINED_AFTER_S)

    def weights(self, positive: Mask) -> Floats:
        """CAP's loss weights: a positive frame counts exp(-seconds to go), and any other 1."""
        return np.where(positive, np.exp(-np.fmax(self.lead_s, 0)), 1.0)
