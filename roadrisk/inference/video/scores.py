"""One video's scores as they come, and the events that its alarms add up to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from roadrisk.datamodules.video.cache import Preparation
from roadrisk.datamodules.video.decoding import Image
from roadrisk.inference.video.step import Step

QUIET_S = 2.0  # Without an alarm, after which the next one is a new event.
PLAIN_ALERT = "Risk of a collision"


@dataclass
class Alert:
    """One event. It grows while its alarms go on."""

    start_s: float
    end_s: float
    peak_s: float
    peak_risk: float
    threshold: float  # At its start.
    ttc_s: float | None = None  # At its start, where the model gives one.
    text: str = PLAIN_ALERT
    geo: dict[str, Any] = field(default_factory=dict)  # The road user that it is about.

    def plain(self) -> dict[str, Any]:
        own = {name: value for name, value in vars(self).items() if name != "geo"}
        return own | self.geo | own


@dataclass(frozen=True)
class Score:
    time_s: float
    risk: float
    threshold: float
    alarm: bool
    risk_map: np.ndarray | None  # (64, 64) over the whole frame, summing to 1
    alert: Alert | None  # The event that begins with this score.
    ttc_s: float | None = None  # Seconds to the collision: with an alarm, where the model gives them.


class Scorer:
    """Holds a window of features and the latest event, and nothing that grows."""

    def __init__(self, step: Step) -> None:
        self.step, self.state = step, step.start()
        self.prepare = Preparation(step.frames)
        self.latest: Alert | None = None

    @torch.inference_mode()
    def score(self, images: Sequence[Image], times_s: Sequence[float]) -> list[Score]:
        """Of the next frames, which are resized and follow each other at the model's rate."""
        frames = torch.from_numpy(np.stack([self.prepare(image) for image in images]))
        outputs = self.step(frames.to(self.step.device), *self.state)
        self.state = outputs["next_memory"], outputs["next_seen"]
        maps = outputs["risk_map"].cpu().numpy() if self.step.maps else [None] * len(images)
        ttc_s = outputs["ttc_s"].tolist() if self.step.gives_ttc else [None] * len(images)
        rows = zip(times_s, outputs["risk"].tolist(), outputs["threshold"].tolist(), maps, ttc_s, strict=True)
        return [self._one(round(time_s, 6), *row) for time_s, *row in rows]

    def _one(self, time_s: float, risk: Any, threshold: Any, risk_map: Any, ttc_s: Any) -> Score:
        begun, alarm = None, risk >= threshold
        if alarm:
            if self.latest is None or round(time_s - self.latest.end_s, 6) > QUIET_S:
                text = PLAIN_ALERT if ttc_s is None else f"{PLAIN_ALERT} in about {ttc_s:.1f} s"
                begun = self.latest = Alert(time_s, time_s, time_s, risk, threshold, ttc_s, text)
            self.latest.end_s = time_s
            if risk > self.latest.peak_risk:
                self.latest.peak_s, self.latest.peak_risk = time_s, risk
        return Score(time_s, risk, threshold, alarm, risk_map, begun, ttc_s if alarm else None)
