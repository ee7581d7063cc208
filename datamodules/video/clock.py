"""The times at which a model sees a frame. A gap in a recording has none."""

import math

CLOCK_SLACK_S = 1e-3  # Some containers round timestamps to milliseconds.
GAP_S = 1.0  # A frame that is overdue by more than this was not late: the camera was off.


def ticks_before(time_s: float, rate: float) -> int:
    """How many of the times 0, 1 / rate, 2 / rate ... lie before `time_s`."""
    return max(0, math.ceil((time_s - CLOCK_SLACK_S) * rate))


class Recording:
    """Follows the times of a recording's frames, from the first at 0.

    `lost_s` is the sum of its gaps so far, and `resumed_s` the end of the latest.
    """

    def __init__(self, period_s: float) -> None:
        self.period_s, self.time_s, self.lost_s, self.resumed_s, self.steps = period_s, 0.0, 0.0, 0.0, 0

    def end_s(self, next_s: float = math.inf) -> float:
        """When the latest frame leaves the screen: at the next one, or before a gap after the mean period."""
        due_s = self.time_s + self.period_s
        return due_s if next_s > due_s + GAP_S + CLOCK_SLACK_S else next_s

    def advance(self, next_s: float) -> None:
        if gap_s := next_s - self.end_s(next_s):
            self.lost_s, self.resumed_s = self.lost_s + gap_s, next_s
        self.time_s, self.steps = next_s, self.steps + 1
        self.period_s = (next_s - self.lost_s) / self.steps or self.period_s


class Clock:
    """Counts off the times 0, 1 / rate, 2 / rate ... seconds."""

    def __init__(self, rate: float) -> None:
        self.rate, self.ticks = rate, 0

    def due(self, resumed_s: float, until_s: float) -> range:
        """The ticks between the latest gap and `until_s` that have not been given yet."""
        first = max(self.ticks, ticks_before(resumed_s, self.rate))
        self.ticks = max(first, ticks_before(until_s, self.rate))
        return range(first, self.ticks)
