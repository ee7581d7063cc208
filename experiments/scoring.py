"""Scoring splits with a trained model, and writing what comes of it."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import polars as pl
import torch

from callbacks.anticipation import AnticipationCallback
from callbacks.collector import KEY
from callbacks.metrics.results import headline_split, score_table
from callbacks.saliency import SaliencyCallback
from datamodules.console import is_main_process, say
from datamodules.video.corpus import Corpus, Video
from datamodules.video.datamodule import VideoDataModule
from datamodules.video.source import VideoSource
from datamodules.video.stills import GazeStill
from experiments.config import Config
from experiments.hardware import make_trainer
from experiments.reports import figures, page, terminal
from experiments.run_folder import RunFolder
from experiments.tracking import Dashboard
from lightning_modules.anticipation.base import AnticipationModule


@dataclass
class Outcome:
    """What the folds of a run add up to."""

    config: Config
    corpus: Corpus
    notes: list[str]
    tables: list[pl.DataFrame] = field(default_factory=list)
    stills: list[GazeStill] = field(default_factory=list)
    history: list[dict[str, float]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)

    def score(
        self, module: AnticipationModule, source: VideoSource, splits: Mapping[str, Sequence[Video]], fold: int
    ) -> None:
        risk, gaze = AnticipationCallback(), SaliencyCallback()
        trainer = make_trainer(self.config.trainer, [risk, gaze])
        trainer.test(module, datamodule=VideoDataModule(source, splits, self.config.seed, 1), verbose=False)
        assert risk.table is not None
        table = risk.table.with_columns(threshold=pl.lit(module.threshold, pl.Float64), fold=pl.lit(fold, pl.Int32))
        self.tables.append(table if gaze.table is None else table.join(gaze.table, KEY, "left"))
        self.stills += gaze.stills
        device = trainer.strategy.root_device
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
        self.facts |= {"device": name, "processes": trainer.world_size}

    def table(self) -> pl.DataFrame:
        """A frame that the models of several folds scored gets their mean, and no fold number."""
        table = pl.concat(self.tables, how="diagonal")
        fold = pl.when(pl.len() == 1).then(pl.col("fold").first())
        fixed = ("video", "group", "accident_s", "onset_s")
        pooled = table.group_by(KEY).agg(pl.col(fixed).first(), pl.exclude(*fixed, "fold").mean(), fold)
        return pooled.select(table.columns).sort(KEY)

    def publish(self, folder: RunFolder, dashboard: Dashboard) -> None:
        if not is_main_process():
            return
        table = self.table()
        folder.write("predictions.parquet", table)
        metrics = score_table(table) | {"provenance": self._provenance()}
        folder.write("metrics.json", metrics)
        if self.history:
            folder.write("history.parquet", pl.DataFrame(self.history, infer_schema_length=None))
        split = headline_split(table)
        pictures = figures.draw_all(
            table.filter(split=split),
            self.history,
            [still for still in self.stills if still.split == split],
            {video.record.name: video for video in self.corpus.videos},
            stamp=page.stamp(metrics["provenance"]),
        )
        folder.write("report.html", page.render(metrics, pictures))
        dashboard.publish(metrics, pictures)
        terminal.show(metrics)
        say(f"Report: {folder.path / 'report.html'}")

    def _provenance(self) -> dict[str, Any]:
        config, corpus = self.config, self.corpus
        return {
            "recipe": config.name,
            "dataset": config.dataset,
            "simulated": corpus.catalog.simulated,
            "protocol": config.protocol,
            "seed": config.seed,
            "folds": config.folds,
            "text_given": config.data["text"],
            "frame_rates": sorted({video.record.fps for video in corpus.videos if video.record.fps}),
            "notes": self.notes,
            "skipped": corpus.skipped,
            **self.facts,
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {"python": platform.python_version()}
            | {name: version(name) for name in ("roadrisk", "torch", "lightning")},
        }


def seen_groups(card: Mapping[str, Any], corpus: Corpus) -> set[str]:
    """The corpus's groups that a checkpoint was trained or validated on, under any name."""
    seen = set(card["seen"])
    return {video.record.group for video in corpus.videos if corpus.identities(video) & seen}


def overlap_notes(card: Mapping[str, Any], corpus: Corpus) -> list[str]:
    """Datasets that draw on one collection can share footage that neither names nor bytes give away."""
    catalog = corpus.catalog
    shared = sorted(
        {origin for namespace, origin in card["origins"] if namespace != catalog.namespace} & catalog.origins
    )
    if not shared:
        return []
    return [
        f"POSSIBLE OVERLAP: the model's training data and this data both hold videos of {', '.join(shared)}, "
        "under other names. Some test videos may have been trained on."
    ]
