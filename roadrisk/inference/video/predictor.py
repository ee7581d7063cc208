"""What `roadrisk.load` gives for a video run."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, Literal

import polars as pl

from roadrisk.alerts.options import GeoOptions
from roadrisk.alerts.worker import AlertWorker
from roadrisk.core.console import say
from roadrisk.core.errors import UserError, check_range, suggest
from roadrisk.datamodules.video.corpus import list_problems
from roadrisk.datamodules.video.decoding import BadVideo
from roadrisk.experiments.config import is_simulated
from roadrisk.experiments.outcome import SIMULATED_MODEL_NOTE
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.inference.video.inputs import find_videos
from roadrisk.inference.video.scores import Alert, Footage, Stream, score_file
from roadrisk.inference.video.step import Step
from roadrisk.lightning_modules import checkpoints
from roadrisk.lightning_modules.devices import default_device

Alerts = Literal["plain", "geo"]


class VideoPredictor:
    """After a call, `notes` says what a reader should know, and `unreadable` which videos failed and why."""

    def __init__(self, run: RunFolder) -> None:
        self.run, self.config = run, run.config()
        device = default_device()
        self.modules = [checkpoints.load(path).requires_grad_(False).to(device) for path in run.best_checkpoints()]
        self.about_model = [SIMULATED_MODEL_NOTE] if is_simulated(self.config["dataset"]) else []
        tested_with = {name: self.config["data"].get(name) for name in ("text", "gaze")}
        tested_with["later frames"] = self.modules[0].network.reads_ahead
        self.tested_with = given = [name for name, was_given in tested_with.items() if was_given]
        if not run.finished:
            self.about_model.append("The run has not finished. This is its best checkpoint so far.")
        if given:
            self.about_model.append(
                f"The run was validated and tested with {', '.join(given)}. Here the model has only the frames so "
                "far, so its figures and its threshold may not hold."
            )
        self.notes, self.unreadable = list(self.about_model), dict[str, str]()

    def predict(self, path: str | Path, fps: float | None = None) -> pl.DataFrame:
        """`video`, `time_s`, `risk`, `threshold` and `alarm`, for a video or a folder. `fps` is for bare frames."""
        videos = self.find(path, fps)
        return pl.concat(f.scores for f in self.each(videos, partial(score_file, Step(self.modules, maps=False))))

    def stream(self, alerts: Alerts = "plain", on_alert: Callable[[Alert], None] | None = None, **geo: Any) -> Stream:
        """A new stream. `on_alert` gets each event as it begins, or with `geo` alerts once it is worded."""
        if alerts not in ("plain", "geo") or (geo and alerts == "plain"):
            raise UserError(f'alerts is "plain" or "geo", and only "geo" takes options. Given: {alerts!r}, {geo}.')
        known = [field.name for field in fields(GeoOptions)]
        for name in geo.keys() - known:
            raise UserError(f"{name}: unknown option. {suggest(name, known)}")
        return Stream(
            Step(self.modules, maps=True), AlertWorker(GeoOptions(**geo)) if alerts == "geo" else None, on_alert
        )

    def find(self, path: str | Path, fps: float | None) -> list[Footage]:
        if not isinstance(path, str | Path):
            raise UserError(f"{self.run.path} is a video model, and takes the path of a video or a folder.")
        check_range("--data.fps", fps, 0.1, 1000)
        found, notes = find_videos(Path(path).expanduser())
        self.notes, self.unreadable = [*self.about_model, *notes], {}
        return [Footage(name, video, fps) for name, video in found.items()]

    def each(self, videos: list[Footage], work: Callable[[Footage], None]) -> Iterator[Footage]:
        """The videos on which `work` succeeds. One that cannot be read costs no other its results."""
        for footage in videos:
            try:
                work(footage)
            except (BadVideo, PermissionError) as error:
                self.unreadable[footage.name] = str(error).replace("an fps column or ", "")
                if len(videos) > 1:
                    say(f"{footage.name}: cannot be read: {self.unreadable[footage.name]}.", "yellow")
                continue
            self.notes += [f"{footage.name}: {remark}." for remark in footage.remarks]
            yield footage
        if len(self.unreadable) == len(videos):
            raise UserError(f"No video can be read.\n{list_problems(self.unreadable)}")
