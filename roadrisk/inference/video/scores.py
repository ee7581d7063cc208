"""A video's scores, and the events that its alarms add up to: from a file or a live camera, in constant memory."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch

from roadrisk.alerts.worker import AlertWorker
from roadrisk.core.console import with_progress
from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.cache import Preparation
from roadrisk.datamodules.video.clock import CLOCK_SLACK_S, Clock, Recording, ticks_before
from roadrisk.datamodules.video.decoding import BadVideo, Decoder, Image, Picture, measure, needs_rate, resized
from roadrisk.inference.video.step import Step

QUIET_S = 2.0  # Without an alarm, after which the next one is a new event.
PLAIN_ALERT = "Risk of a collision"

AT_ONCE = {"cpu": 16, "cuda": 64}
COLUMNS = {"time_s": pl.Float64, "risk": pl.Float64, "threshold": pl.Float64, "alarm": pl.Boolean}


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


@dataclass
class Footage:
    """A video, and once it is scored, what was found."""

    name: str
    path: Path
    fps: float | None
    scores: pl.DataFrame = field(default_factory=pl.DataFrame)
    alerts: list[Alert] = field(default_factory=list)
    seconds: float = 0.0
    recorded_s: float = 0.0  # Without the gaps.
    source_fps: float = 0.0
    pixel_aspect: float = 1.0
    remarks: list[str] = field(default_factory=list)
    copies: dict[str, str] = field(default_factory=dict)  # Its preview and its rendering, among the results.

    def decoder(self) -> Decoder:
        return Decoder(self.path, self.fps if needs_rate(self.path) else None, salvage=True)


def _expected_ticks(decoder: Decoder, rate: float) -> int:
    try:
        return ticks_before(measure(decoder.path, decoder.fps).seconds, rate)
    except BadVideo as error:
        if decoder.path.is_file() and decoder.path.suffix.lower() in (".mp4", ".mov") and "corrupt" in str(error):
            advice = "An MP4 that lost power before it wrote its index needs a repair tool such as untrunc"
            raise BadVideo(f"{error}. {advice}") from error
        raise


def _read_ahead(take: Callable[[], list]) -> Generator[list]:
    """Each result of `take` until an empty one, while another thread makes the next."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(take)
        while some := coming.result():
            coming = pool.submit(take)
            yield some


def score_file(
    step: Step,
    footage: Footage,
    on_frame: Callable[[Decoder, Picture], None] | None = None,
    on_score: Callable[[Score, Picture], None] | None = None,
) -> None:
    """Fill in `footage`. `on_frame` gets each frame as it is decoded, and `on_score` each score."""
    decoder, spec, scorer, rows = footage.decoder(), step.frames, Scorer(step), list[tuple]()
    columns = COLUMNS | ({"ttc_s": pl.Float64} if step.gives_ttc else {})

    def ticks() -> Iterator[tuple[float, Image, Picture]]:
        for times_s, picture in decoder.timed(spec.rate):
            once = cache(picture)
            if on_frame:
                on_frame(decoder, once)
            yield from ((time_s, resized(once(None), spec.size), picture) for time_s in times_s)

    due = with_progress(ticks(), _expected_ticks(decoder, spec.rate), footage.name)
    with closing(_read_ahead(lambda: list(islice(due, AT_ONCE[step.device.type])))) as chunks:
        for some in chunks:
            times_s, images, pictures = zip(*some, strict=True)
            for score, picture in zip(scorer.score(images, times_s), pictures, strict=True):
                rows.append(tuple(getattr(score, name) for name in columns))
                footage.alerts += [score.alert] if score.alert else []
                if on_score:
                    on_score(score, picture)
    footage.scores = pl.DataFrame(rows, columns, orient="row").select(pl.lit(footage.name).alias("video"), pl.all())
    footage.seconds, footage.remarks = decoder.length.seconds, list(decoder.remarks.values())
    footage.recorded_s, footage.pixel_aspect = footage.seconds - decoder.lost_s, decoder.pixel_aspect
    footage.source_fps = decoder.length.frames / footage.recorded_s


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
