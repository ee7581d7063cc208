"""The checks of a video run. Most score its videos again, with their frames, sentences or gaze changed."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor

from roadrisk.analysis.audit import video_overlap
from roadrisk.analysis.audit.audited import Audited, repeats
from roadrisk.analysis.audit.findings import Finding, Status, listed, once
from roadrisk.analysis.audit.performance import Measured, by_slice
from roadrisk.core.console import with_progress
from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.batches import ScoringBatch, ScoringSet
from roadrisk.datamodules.video.corpus import Video, prepare
from roadrisk.datamodules.video.motion import STILL
from roadrisk.datamodules.video.records import Catalog, VideoRecord
from roadrisk.lightning_modules.anticipation.base import AnticipationModule, Scores

CUTS = (1 / 3, 2 / 3)

CHANCE = 0.5
SAME_LOGIT = 1e-3  # Above float32's rounding, which depends on how many frames are encoded together.
SAMPLES_CUT = 10
SHORTCUTS = {
    "frozen": "Most of the result needs nothing to happen: the look of a scene or a camera may tell its class.",
    "blanked": "Most of the result comes from elsewhere: a clock, or a sentence or gaze that the model is given.",
}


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


# Each change in words, and the risks that it gives.
CHANGES: dict[str, tuple[str, Callable[[AnticipationModule, ScoringBatch], list[Tensor]]]] = {
    "frozen": ("each video frozen at its first frame", _frozen),
    "blanked": ("grey frames", lambda m, b: _score(m, replace(b, frames=torch.full_like(b.frames, STILL))).risks),
    "shuffled": ("the frames in random order", _shuffled),
    "text": ("the sentence withheld", lambda m, b: _score(m, replace(b, sentence="")).risks),
    "gaze": ("the gaze withheld", lambda m, b: _score(m, replace(b, given_gaze=None)).risks),
}


def rescore(module: AnticipationModule, data: ScoringSet, split: str, changes: list[str], label: str) -> pl.DataFrame:
    """The predictions table, with a further column of risks for each of those changes."""
    parts = []
    for index in with_progress(range(len(data)), len(data), label):
        batch = data[index]
        changed = {name: risks(module, batch) for name, (_, risks) in CHANGES.items() if name in changes}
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


def _measured(table: pl.DataFrame, column: str) -> Measured:
    """By rounded logits, or rounding errors would break the ties between equal frames."""
    risk = pl.col(column).clip(1e-15, 1 - 1e-15)
    return Measured(table.with_columns(risk=(risk / (1 - risk)).log().round(4)))


class Changes:
    """`table` has the risks as they are, and a column for each change."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.table, self.model = table, _measured(table, "risk")

    def finding(self, name: str) -> Finding:
        model, changed, key, words = self.model, _measured(self.table, name), self.model.key, CHANGES[name][0]
        if model.point[key] is None:
            raise UserError("the videos that were scored again lack accidents or normal driving.")
        drop = model.less(changed.draws[key]) if model.enough else None
        status, answer = self._verdict(name, changed, drop.low > 0) if drop else ("info", "Too few videos to tell. {}")
        first, second = (
            {"input": label, "videos": some.counts["videos"], key: some.point[key], "interval": some.interval}
            | some.point
            | {"drop": gap and gap.mean, "its_interval": gap and [gap.low, gap.high]}
            for label, some, gap in (("as it is", model, None), (words, changed, drop))
        )
        figures = f"With {words}, {key} is {second[key]:.3f}, against {first[key]:.3f}."
        return Finding(status, answer.format(figures), [first, second])

    def _verdict(self, name: str, changed: Measured, worse: bool) -> tuple[Status, str]:
        """The answer has a place for the figures. A shortcut is surely above chance, by half as much as the model."""
        if name in SHORTCUTS:
            ours, theirs = self.model.less(CHANCE), changed.less(CHANCE)
            if ours and theirs and theirs.low > 0 and theirs.mean >= ours.mean / 2:
                return "problem", "Yes, or nearly. {} " + SHORTCUTS[name]
            return ("clear", "No. {}") if worse else ("info", "This test cannot tell. {}")
        if name == "shuffled":
            return ("clear", "Yes. {}") if worse else ("info", "Not that this test shows. {}")
        if worse:
            return "problem", "Yes. {} Live use has only the lower figure."
        return "clear", "Not that this test shows. {}"


def later_frames(folds: Sequence[tuple[AnticipationModule, ScoringSet]]) -> Finding:
    segments = [(module, data, index) for module, data in folds for index in range(len(data))]
    cuts: list[dict[str, Any]] = []
    for number in np.unique(np.linspace(0, len(segments) - 1, SAMPLES_CUT).round().astype(int)):
        module, data, index = segments[number]
        name = data.segments[index].spans[0].sample
        cuts += [{"sample": name, "cut_at_s": at, "change_in_logit": by} for at, by in cut_short(module, data, index)]
    if not cuts:
        raise UserError("no sample has two frames.")
    cuts.sort(key=lambda cut: -cut["change_in_logit"])
    if changed := [cut for cut in cuts if cut["change_in_logit"] > SAME_LOGIT]:
        answer = (
            f"Yes. In {len(changed)} of {len(cuts)} trials, cutting a video short changed a score before the cut. "
            "The model sees the future, so its lead times do not hold in live use."
        )
        return Finding("problem", answer, changed)
    return Finding("clear", f"No. In {len(cuts)} trials, cutting a video short changed no earlier score.", cuts[:1])


class VideoChecks:
    def __init__(self, run: Audited, most_videos: int) -> None:
        self.run, self.most_videos = run, most_videos
        # A sentence or gaze can be withheld only where the test had it.
        self.tried = [name for name in CHANGES if run.about.get(f"{name}_given", True)]
        self.catalog: Callable[[], Catalog] = once(lambda: run.reading(lambda: run.source().read(run.seed)))
        self.videos, self.scoring, self.changes = once(self._videos), once(self._scoring), once(self._changes)

    def folds(self) -> video_overlap.Folds:
        self.run.need_training()
        path, split = self.run.path / "splits.json", self.run.split
        try:
            return [
                (set(fold[split]), {name for other in fold if other != split for name in fold[other]})
                for fold in json.loads(path.read_bytes())["folds"]
            ]
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise UserError(f"{path} is absent or damaged.") from error

    def records(self, names: set[str] | None = None) -> dict[str, VideoRecord]:
        """Of those videos, or else of all that the run used."""
        names = names or {name for fold in self.folds() for side in fold for name in side}
        records = {record.name: record for record in self.catalog().records if record.name in names}
        if gone := sorted(names - records.keys()):
            raise UserError(f"the dataset no longer lists {listed(gone, 3)}.")
        return records

    def _videos(self) -> dict[str, Video]:
        catalog = replace(self.catalog(), records=list(self.records().values()))
        corpus = self.run.reading(lambda: prepare(replace(self.run.source(), skip_bad=False), catalog))
        return {video.record.name: video for video in corpus.videos}

    def _scoring(self) -> list[tuple[AnticipationModule, ScoringSet]]:
        """Each fold's model, with its share of a seeded draw of the test videos."""
        folds, videos, modules, source = self.folds(), self.videos(), self.run.modules(), self.run.source()
        names = sorted(name for tested, _ in folds for name in tested)
        drawn = set(np.random.default_rng(0).permutation(names)[: self.most_videos].tolist())
        drop = source.frame_drop if self.run.split == "test" else 0
        return [
            (module, ScoringSet([videos[name] for name in sorted(tested & drawn)], source, None, drop, self.run.seed))
            for module, (tested, _) in zip(modules, folds, strict=True)
            if tested & drawn
        ]

    def _changes(self) -> Changes:
        folds = self.scoring()
        tables = (
            rescore(module, data, self.run.split, self.tried, f"Scoring changed videos, {number} of {len(folds)}")
            for number, (module, data) in enumerate(folds, 1)
        )
        return Changes(pl.concat(tables))

    def repeat(self) -> Finding:
        both = self.changes().table.join(self.run.model.table, ["sample", "time_s"], "left", suffix="_stored")
        return repeats((both["risk"] - both["risk_stored"]).abs(), "frames")

    def changed(self, name: str) -> Finding:
        if name not in self.tried:
            return Finding("clear", "No. The test was scored without it.", [{f"{name}_given": False}])
        return self.changes().finding(name)

    def slices(self) -> Finding:
        video = self.run.model.table["video"]
        tags = {name: record.tags for name, record in self.records(set(video)).items()}
        known = dict.fromkeys(tag for some in tags.values() for tag in some)
        values = {tag: {name: some.get(tag) for name, some in tags.items()} for tag in known}
        conditions = pl.DataFrame({tag: video.replace_strict(values[tag], return_dtype=pl.String) for tag in known})
        shared = [tag for tag in known if len(set(values[tag].values())) < len(tags)]
        advice = "A column such as `weather` in a manifest would."
        return by_slice(self.run.model, self.run.chosen(conditions, shared), advice)

    def checks(self) -> dict[str, Callable[[], Finding]]:
        return {
            "repeat": self.repeat,
            "shared_sources": lambda: video_overlap.shared_sources(self.folds(), self.records()),
            "duplicate_frames": lambda: video_overlap.duplicate_frames(self.folds(), self.videos()),
            "later_frames": lambda: later_frames(self.scoring()),
            **{name: partial(self.changed, name) for name in CHANGES},
            "slices": self.slices,
        }
