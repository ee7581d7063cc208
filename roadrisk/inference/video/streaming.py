"""Scoring a live camera, one frame at a time."""

import math
from collections.abc import Callable

import numpy as np

from roadrisk.alerts.worker import AlertWorker
from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.clock import CLOCK_SLACK_S, Clock, Recording
from roadrisk.datamodules.video.decoding import resized
from roadrisk.inference.video.scores import Alert, Score, Scorer
from roadrisk.inference.video.step import Step


class Stream:
    """Frames may come at any rate, and unevenly. Memory and time per frame are constant."""

    def __init__(self, step: Step, worker: AlertWorker | None, on_alert: Callable[[Alert], None] | None) -> None:
        self.scorer, self.clock, self.spec = Scorer(step), Clock(step.frames.rate), step.frames
        self.worker, self.on_alert = worker, on_alert
        self.held: np.ndarray | None = None
        self.first_s, self.last_s, self.recording = 0.0, -math.inf, Recording(1 / self.spec.rate)

    def push(self, frame: np.ndarray, time_s: float) -> list[Score]:
        """Take an upright RGB frame, uint8 (H, W, 3), and give the scores that have fallen due: mostly none or one."""
        time_s = math.nan if time_s is None else float(time_s)
        frame = np.array(frame, order="C")  # A copy, since a camera reuses its buffer.
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
            raise UserError(f"A frame must be RGB, as uint8 (height, width, 3). This is {frame.dtype} {frame.shape}.")
        if not math.isfinite(time_s):
            raise UserError("Each frame needs its time in seconds. For a live camera, give time.monotonic().")
        if time_s < self.last_s:
            raise UserError(f"A frame at {time_s} s after one at {self.last_s} s. Start a new stream for a new video.")
        if self.held is None:
            self.first_s, scores = time_s, []
        else:
            scores = self._until(self.recording.end_s(time_s - self.first_s))
            self.recording.advance(time_s - self.first_s)
        self.held, self.last_s = frame, time_s
        return scores + self._until(self.recording.time_s + 2 * CLOCK_SLACK_S)

    def _until(self, until_s: float) -> list[Score]:
        """Score the held frame at each tick, up to so long after the first frame."""
        if self.held is None or not (due := self.clock.due(self.recording.resumed_s, until_s)):
            return []
        times_s = [self.first_s + tick / self.spec.rate for tick in due]
        scores = self.scorer.score([resized(self.held, self.spec.size)] * len(due), times_s)
        for score in scores:
            if score.alert and self.worker:
                self.worker.ask(score, self.held, wait=False, then=self.on_alert)
            elif score.alert and self.on_alert:
                self.on_alert(score.alert)
        return scores

    def close(self) -> list[Score]:
        """Give the scores of the time that the last frame is on screen, and wait for alerts that are being worded."""
        scores = self._until(self.recording.end_s())
        if worker := self.worker:
            self.worker = None
            worker.finish()
            worker.close()
        return scores

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
