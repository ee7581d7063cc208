"""What a video run adds to the fold loop: its splits' names, its maps, and its report."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import lightning as L
import polars as pl

from roadrisk.callbacks.saliency import Saliency
from roadrisk.core.console import is_main_process
from roadrisk.datamodules.video.corpus import Video
from roadrisk.experiments.config import Config
from roadrisk.experiments.outcome import Outcome
from roadrisk.experiments.task import Task
from roadrisk.experiments.tracking import Media
from roadrisk.metrics.anticipation import Frames
from roadrisk.metrics.anticipation_results import score_table
from roadrisk.metrics.saliency import Stills
from roadrisk.reports import anticipation_figures, anticipation_view, plotting
from roadrisk.reports.clips import clips


def notes_on(config: Config) -> list[str]:
    """How those options make a test differ from live use."""
    given = {
        "each video's sentence": config.data["text"],
        "the driver's recorded gaze": config.data["gaze"],
        "the later frames of each window": config.model.get("read_ahead"),
    }
    notes = [f"The model is given {what}, which live use would not have." for what in given if given[what]]
    dropped = [f"{drop:.0%} of the test frames are dropped."] if (drop := config.data["frame_drop"]) else []
    return notes * (config.protocol != "paper") + dropped


def _media(table: pl.DataFrame, videos: Mapping[str, Video]) -> Media:
    curves = anticipation_figures.scorers_curves(Frames(table))
    return Media({name: plotting.roc_points(curve) for name, curve in curves.items()}, clips(table, videos))


class AnticipationTask(Task):
    MODEL_FIRST = True

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.saliency, self.stills = Saliency(), list[Stills]()

    def new_model(self, data: Any, inputs: Any = None) -> Any:
        model = super().new_model(data, inputs)
        model.causal = self.config.protocol != "paper"
        return model

    def check(self, model: Any, data: Any) -> None:
        if "train" in data.splits:
            model.adapt(**data.teaches)

    def notes(self) -> list[str]:
        return [*super().notes(), *notes_on(self.config)]

    def begin(self, outcome: Outcome, folds: list[Any]) -> None:
        names = [{split: [v.record.name for v in videos] for split, videos in data.splits.items()} for data in folds]
        if is_main_process():
            outcome.folder.write("splits.json", {"folds": names, "skipped": self.data.corpus.skipped})

    def callbacks(self) -> list[L.Callback]:
        return [self.saliency]

    def scored(self, outcome: Outcome, model: Any, data: Any) -> pl.DataFrame:
        outcome.facts["parameters"] = sum(p.numel() for p in model.parameters())
        self.stills += self.saliency.stills
        table, maps = model.predictions(), self.saliency.table
        return table if maps is None else table.join(maps, model.KEY, "left")

    def publish(self, outcome: Outcome) -> None:
        corpus = self.data.corpus
        table = outcome.pooled(self.model_class.KEY, ("video", "group", "accident_s", "onset_s"))
        rates = sorted({video.record.fps for video in corpus.videos if video.record.fps})
        outcome.facts |= {f"{name}_given": outcome.config.data[name] for name in ("text", "gaze")}
        outcome.facts |= {"frame_rates": rates, "skipped": corpus.skipped}
        metrics = score_table(table) | {"provenance": outcome.provenance()}
        rows, videos = table.filter(split=metrics["split"]), {video.record.name: video for video in corpus.videos}
        shown = [still for still in self.stills if still.split == metrics["split"]]
        with plotting.style():
            pictures = plotting.as_png(
                anticipation_figures.draw(rows, outcome.history, shown, videos), metrics["provenance"]
            )
        outcome.publish(table, metrics, anticipation_view.view(metrics), pictures, partial(_media, rows, videos))
