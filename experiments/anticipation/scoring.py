"""Scoring splits with a trained video model, and writing what comes of it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import polars as pl

from roadrisk.callbacks.anticipation import AnticipationCallback
from roadrisk.callbacks.saliency import SaliencyCallback
from roadrisk.core.console import is_main_process
from roadrisk.datamodules.video.corpus import Corpus, Video
from roadrisk.datamodules.video.datamodule import VideoDataModule
from roadrisk.datamodules.video.source import VideoSource
from roadrisk.datamodules.video.stills import Stills
from roadrisk.experiments.anticipation.backbones import cache_features
from roadrisk.experiments.config import Config
from roadrisk.experiments.outcome import Outcome
from roadrisk.experiments.tracking import Media
from roadrisk.lightning_modules.anticipation.base import AnticipationModule
from roadrisk.metrics.anticipation_results import score_table
from roadrisk.metrics.frames import Frames
from roadrisk.reports import anticipation_figures, anticipation_view, plotting
from roadrisk.reports.clips import clips

KEY = AnticipationCallback.KEY


def score(
    outcome: Outcome, fold: int, module: AnticipationModule, source: VideoSource, splits: Mapping[str, Sequence[Video]]
) -> list[Stills]:
    """Add a fold's rows to the outcome, and give the pictures of its maps."""
    risk, gaze = AnticipationCallback(), SaliencyCallback(maps_risk=module.network.maps_risk)
    scored = [video for name, videos in splits.items() if name != "train" for video in videos]
    data = VideoDataModule(source, splits, outcome.config.seed, 1)
    data.use(cache_features(module, scored, outcome.config.trainer))
    outcome.test(module, data, [risk, gaze])
    assert risk.table is not None
    table = risk.table.with_columns(fold=pl.lit(fold, pl.Int32))
    outcome.tables.append(table if gaze.table is None else table.join(gaze.table, KEY, "left"))
    outcome.facts["parameters"] = sum(p.numel() for p in module.parameters())
    return gaze.stills


def _media(table: pl.DataFrame, videos: Mapping[str, Video]) -> Media:
    curves = anticipation_figures.scorers_curves(Frames(table))
    return Media({name: plotting.roc_points(curve) for name, curve in curves.items()}, clips(table, videos))


def publish(outcome: Outcome, corpus: Corpus, stills: list[Stills]) -> None:
    if not is_main_process():
        return
    table = outcome.pooled(KEY, ("video", "group", "accident_s", "onset_s"))
    rates = sorted({video.record.fps for video in corpus.videos if video.record.fps})
    outcome.facts |= {f"{name}_given": outcome.config.data[name] for name in ("text", "gaze")}
    outcome.facts |= {"frame_rates": rates, "skipped": corpus.skipped}
    metrics = score_table(table) | {"provenance": outcome.provenance()}
    split, videos = metrics["split"], {video.record.name: video for video in corpus.videos}
    shown = [still for still in stills if still.split == split]
    with plotting.style():
        figures = anticipation_figures.draw(table.filter(split=split), outcome.history, shown, videos)
        pictures = plotting.as_png(figures, metrics["provenance"])
    outcome.publish(
        table, metrics, anticipation_view.view(metrics), pictures, partial(_media, table.filter(split=split), videos)
    )


def seen_groups(card: Mapping[str, Any], corpus: Corpus) -> set[str]:
    """The corpus's groups that a checkpoint was trained or validated on, under any name."""
    seen = set(card["seen"])
    return {video.record.group for video in corpus.videos if video.identities & seen}


def notes_on(config: Config, corpus: Corpus, card: Mapping[str, Any] | None) -> list[str]:
    """What a reader should know about scoring this corpus, with the weights of `card` if any."""
    catalog = corpus.catalog
    notes = list(catalog.notes)
    given = {
        "each video's sentence": config.data["text"],
        "the driver's recorded gaze": config.data["gaze"],
        "the later frames of each window": config.model.get("read_ahead"),
    }
    if config.protocol != "paper":
        notes += [f"The model is given {what}, which live use would not have." for what in given if given[what]]
    if drop := config.data["frame_drop"]:
        notes.append(f"{drop:.0%} of the test frames are dropped.")
    # Datasets that draw on one collection can share footage that neither names nor bytes give away.
    origins = {origin for namespace, origin in (card["origins"] if card else []) if namespace != catalog.namespace}
    if shared := sorted(origins & catalog.origins):
        notes.append(
            f"POSSIBLE OVERLAP: the model's training data and this data both hold videos of {', '.join(shared)}, "
            "under other names. Some test videos may have been trained on."
        )
    return notes
