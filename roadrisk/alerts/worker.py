"""Geo-Context's models in a process of their own, at a low priority, so that they never hold up a score."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

import numpy as np
from loky import ProcessPoolExecutor

from roadrisk.alerts.options import GeoOptions
from roadrisk.core.console import say

if TYPE_CHECKING:
    from roadrisk.inference.video.scores import Alert, Score

WAITING = 3  # Events in the queue, each with its full frame.
NICENESS = 10


_worker: dict[str, Any] = {}  # Filled in the other process.


def _load(options: GeoOptions) -> None:
    from roadrisk.alerts.pipeline import GeoContext

    _worker["context"] = GeoContext(options)
    if hasattr(os, "nice"):
        os.nice(NICENESS)


def _word(frame: np.ndarray, risk_map: np.ndarray | None, risk: float) -> dict[str, Any]:
    return _worker["context"].alert(frame, risk_map, risk).plain()


class AlertWorker:
    """The models are loaded, or refused, before the constructor returns."""

    def __init__(self, options: GeoOptions) -> None:
        say("Loading the Geo-Context models.")
        # Idle threads would otherwise spin on the cores that the scores need.
        self.pool = ProcessPoolExecutor(1, env={"OMP_WAIT_POLICY": "PASSIVE"})
        self.places = threading.Semaphore(WAITING)
        try:
            self.pool.submit(_load, options).result()
        except BaseException:
            self.close()
            raise

    def ask(
        self, score: "Score", frame: np.ndarray, *, wait: bool, then: Callable[["Alert"], None] | None = None
    ) -> None:
        """Word the alert that `score` begins, and pass it to `then`. If it cannot be worded, it stays plain."""
        alert, then = score.alert, then or (lambda _: None)
        assert alert is not None
        if not self.places.acquire(blocking=wait):
            then(alert)
            return

        def done(future: Future[dict[str, Any]]) -> None:
            try:
                if error := future.exception():
                    say(f"The alert at {alert.start_s:.1f} s could not be worded: {error!r}", "yellow")
                else:
                    alert.geo = future.result()
                    alert.text = alert.geo["text"]
                then(alert)
            finally:
                self.places.release()

        try:
            future = self.pool.submit(_word, frame, score.risk_map, score.risk)
        except RuntimeError as error:  # The process has died, perhaps for lack of memory.
            future = Future()
            future.set_exception(error)
        future.add_done_callback(done)

    def finish(self) -> None:
        """Wait until every alert that was asked for is worded."""
        for _ in range(WAITING):
            self.places.acquire()
        self.places.release(WAITING)

    def close(self) -> None:
        self.pool.shutdown(kill_workers=True)
