"""Scoring videos again, with their frames, sentences or gaze changed."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl
import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor

from roadrisk.core.console import with_progress
from roadrisk.datamodules.video.batches import ScoringBatch, ScoringSet
from roadrisk.datamodules.video.motion import STILL
from roadrisk.lightning_modules.anticipation.base import AnticipationModule, Scores

CUTS = (1 / 3, 2 / 3)


@torch.no_grad()
def _score(module: AnticipationModule, batch: ScoringBatch) -> Scores:
    return module.score(move_data_to_device(batch, module.device), maps=False)


def _picked(batch: ScoringBatch, frames: Tensor, spans: list[tuple[int, int]]) -> ScoringBatch:
    gaze = None if batch.given_gaze is None else batch.given_gaze[frames]
    return replace(batch, frames=batch.frames[frames], given_gaze=gaze, spans=spans)


def _frozen(module: AnticipationModule, batch: ScoringBatch) -> list[Tensor]:
    frames = batch.frames[:1].repeat(len(batch.frames), 1, 1, 1)
    frames[..., 3:] = STILL
    return _score(module, replace(batch, frames=frames)).risks


def _shuffled(module: AnticipationModule, batch: ScoringBatch) -> list[Tensor]:
    """Each frame keeps its label, and follows frames drawn at random."""
    order = torch.from_numpy(np.random.default_rng(batch.index).permutation(len(batch.frames)))
    (risk,) = _score(module, _picked(batch, order, [(0, len(order))])).risks
    return [risk[order.argsort()][start:stop] for start, stop in batch.spans]


CHANGES: dict[str, Callable[[AnticipationModule, ScoringBatch], list[Tensor]]] = {
    "frozen": _frozen,
    "blanked": lambda m, batch: _score(m, replace(batch, frames=torch.full_like(batch.frames, STILL))).risks,
    "shuffled": _shuffled,
    "text": lambda m, batch: _score(m, replace(batch, sentence="")).risks,
    "gaze": lambda m, batch: _score(m, replace(batch, given_gaze=None)).risks,
}


def rescore(module: AnticipationModule, data: ScoringSet, split: str, changes: list[str], label: str) -> pl.DataFrame:
    """The predictions table, with a further column of risks for each of those changes."""
    parts = []
    for index in with_progress(range(len(data)), len(data), label):
        batch = data[index]
        changed = {name: CHANGES[name](module, batch) for name in changes}
        for number, rows in enumerate(module.sample_rows(batch, _score(module, batch))):
            parts.append(rows.with_columns(**{n: risks[number][-len(rows) :].numpy() for n, risks in changed.items()}))
    return pl.concat(parts).with_columns(split=pl.lit(split)).fill_nan(None)


def cut_short(module: AnticipationModule, data: ScoringSet, index: int) -> Iterator[tuple[float, float]]:
    """Times at which a segment's first sample is cut, each with the largest change in a logit before it."""
    batch = data[index]
    frames, video = torch.arange(*batch.spans[0]), data.video_of(index)
    (whole,) = _score(module, _picked(batch, frames, [(0, len(frames))])).risks
    for kept in sorted({round(share * len(frames)) for share in CUTS} - {0, len(frames)}):
        (early,) = _score(module, _picked(batch, frames[:kept], [(0, kept)])).risks
        change = (early.logit(1e-15) - whole[:kept].logit(1e-15)).abs().max()
        yield video.ticks[data.segments[index].spans[0].start + kept] / video.rate, float(change)
