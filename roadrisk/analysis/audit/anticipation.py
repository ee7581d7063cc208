"""The checks of a video run, and what each needs of it."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from roadrisk.analysis.audit import video_inputs, video_overlap
from roadrisk.analysis.audit.audited import Audited, repeats
from roadrisk.analysis.audit.findings import Finding, listed, once
from roadrisk.analysis.audit.rescoring import CHANGES, rescore
from roadrisk.analysis.audit.slices import by_slice
from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.batches import ScoringSet
from roadrisk.datamodules.video.corpus import Video, prepare
from roadrisk.datamodules.video.records import Catalog, VideoRecord
from roadrisk.lightning_modules.anticipation.base import AnticipationModule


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

    def _changes(self) -> video_inputs.Changes:
        folds = self.scoring()
        tables = (
            rescore(module, data, self.run.split, self.tried, f"Scoring changed videos, {number} of {len(folds)}")
            for number, (module, data) in enumerate(folds, 1)
        )
        return video_inputs.Changes(pl.concat(tables))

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
            "later_frames": lambda: video_inputs.later_frames(self.scoring()),
            **{name: partial(self.changed, name) for name in CHANGES},
            "slices": self.slices,
        }
