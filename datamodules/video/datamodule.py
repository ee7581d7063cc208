"""The DataModule of every video dataset."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from roadrisk.core.arrays import Mask
from roadrisk.core.console import cores
from roadrisk.core.errors import UserError
from roadrisk.datamodules.base import DataModule, Seen, Splits
from roadrisk.datamodules.loader import Loader
from roadrisk.datamodules.video.batches import ScoringSet, TrainingSet
from roadrisk.datamodules.video.corpus import Corpus, Video, prepare
from roadrisk.datamodules.video.features import FeatureCache
from roadrisk.datamodules.video.partition import assign_splits, check_splits, join_copies, thin
from roadrisk.datamodules.video.records import Catalog
from roadrisk.datamodules.video.source import VideoSource
from roadrisk.datamodules.video.windows import Span, WindowDraw, samples

MAX_WORKERS = 12
# Frames in one training pass. On a CPU they keep a run within 4 GB.
PASS_FRAMES = {"gpu": 800, "half": 100, "float32": 50}


def _one_thread(worker: int) -> None:
    """Each loader process would otherwise start an OpenCV thread per core."""
    cv2.setNumThreads(0)


def _seen_groups(seen: Seen, videos: Sequence[Video]) -> set[str]:
    names = set(seen.names)
    return {video.record.group for video in videos if video.identities & names}


class VideoDataModule(DataModule):
    """Training batches are `TrainingBatch`es of windows, and the others `ScoringBatch`es of whole videos."""

    UNIT = "videos"
    source: VideoSource
    corpus: Corpus
    all_splits = False  # Whether a model from elsewhere is tested on the dataset's training part too.

    def read(self, catalog: Catalog) -> list[Video]:
        """Cache and check its videos."""
        self.corpus = prepare(self.source, catalog)
        join_copies(self.corpus.videos)
        self.notes = list(self.corpus.catalog.notes)
        # Datasets that draw on one collection can share footage that neither names nor bytes give away.
        origins = {origin for namespace, origin in self.before.origins if namespace != catalog.namespace}
        if shared := sorted(origins & catalog.origins):
            self.notes.append(
                f"POSSIBLE OVERLAP: the model's training data and this data both hold videos of {', '.join(shared)}, "
                "under other names. Some test videos may have been trained on."
            )
        return self.corpus.videos

    def draw(self, seen: Seen, folds: int) -> list[Splits]:
        source, catalog, drawn = self.source, self.source.read(self.seed), []
        check_splits(catalog.records, source, self.seed, folds)  # What it refuses costs no caching.
        videos = self.read(catalog)
        known = _seen_groups(seen, videos)
        for split_of in assign_splits([video.record for video in videos], source, self.seed, folds, known):
            splits: Splits = {"train": [], "val": []}
            for video in videos:
                splits.setdefault(split_of[video.record.group], []).append(video)
            kept = thin([video.record for video in splits["train"]], source.train_fraction, self.seed)
            drawn.append(splits | {"train": [video for video in splits["train"] if video.record.group in kept]})
            if splits["val"] or not known:  # Folds' test rows are pooled, so a single fold's may be of one class.
                self._check_classes(drawn[-1], ["train", "val"] if folds > 1 else list(splits))
        if folds > 1 and any(video.record.split for video in videos):
            self.notes.append("The folds are drawn from all videos, so the dataset's own split is not used.")
        if source.train_fraction < 1:
            self.notes.append(f"Trained on {source.train_fraction:.0%} of the training groups.")
        if known:
            self.notes.append(f"{len(known)} groups of videos that the model has seen are used for training only.")
        return drawn

    def _check_classes(self, splits: Splits, names: Sequence[str]) -> None:
        """Refuse splits on which training or the headline metrics would mean nothing."""
        for name in names:
            videos = splits[name]
            timelines = [span.timeline(videos) for span in samples(videos)]
            if not videos:
                lacks = "no videos"
            elif not any(timeline.imminent.any() for timeline in timelines):
                lacks = "one class only: no accident"
            elif not any(timeline.normal.any() for timeline in timelines):
                lacks = "one class only: no normal driving (before the onset and over 2 s before the accident)"
            else:
                continue
            sizes = ", ".join(f"{len(videos)} {name}" for name, videos in splits.items())
            raise UserError(
                f"{self.source.root or 'Simulated data'}: the {name} split has {lacks}. Videos: {sizes}.\n"
                "Add videos, or change the split column, --data.val_fraction, --data.test_fraction or --folds."
            )

    def test_pool(self) -> list[Video]:
        """The dataset's test split, or all of it where it has none."""
        catalog = self.source.read(self.seed)
        listed = [record for record in catalog.records if record.split == "test"]
        others = [record for record in catalog.records if record.split != "test"]
        if self.all_splits or not listed:
            videos = self.read(catalog)
            self.notes += ["All splits are scored, not the test split alone."] if listed and others else []
        else:
            absent, spare = sum(not r.path.exists() for r in listed), sum(r.path.exists() for r in others)
            hint = f" {spare} videos of the other splits are here: --all_splits scores those too."
            hint = hint if absent and spare else ""
            try:
                videos = self.read(replace(catalog, records=listed))
            except UserError as error:
                raise UserError(f"{error}\nOnly the test split was looked at.{hint}" if hint else error) from error
            if self.corpus.skipped:
                self.notes.append(f"PARTIAL TEST SPLIT: {len(videos)} of its {len(listed)} videos can be used.{hint}")
        if all(namespace != catalog.namespace for namespace, _ in self.before.origins):
            self.notes = [note for note in self.notes if note != catalog.split_note]
        return videos

    def among(self, seen: Seen, part: list[Video]) -> Mask:
        groups = _seen_groups(seen, self.corpus.videos)
        return np.array([video.record.group in groups for video in part])

    def remember(self, seen: Seen) -> Seen:
        catalog, videos = self.corpus.catalog, [*self.splits["train"], *self.splits["val"]]
        origins = [[catalog.namespace, origin] for origin in sorted(catalog.origins)]
        return Seen(sorted(set(seen.names).union(*(video.identities for video in videos))), seen.origins + origins)

    def describe(self, part: list[Video]) -> str:
        return repr(sorted((v.digest, v.record.text, repr(v.record.events), repr(v.record.samples)) for v in part))

    @property
    def teaches(self) -> dict[str, bool]:
        """Whether training batches have sentences, and gaze."""
        train, uses_text = self.splits["train"], self.source.text or self.source.text_dropout < 1
        return {
            "text": uses_text and any(video.record.text for video in train),
            "gaze": any("gaze" in video.entries for video in train),
        }

    def _features(self, videos: Sequence[Video]) -> FeatureCache | None:
        return None if self.model is None else self.model.cache_features(videos, self.processes[0] / self.processes[1])

    def _training_features(self) -> FeatureCache | None:
        return None if self.source.augments_frames else self._features(self.splits["train"])

    def training_sample(self, count: int) -> np.ndarray:
        """Frames, or their cached features, spread evenly over the training videos."""
        videos, features = self.splits["train"], self._training_features()
        read = features.read if features else Video.frames
        ends, sample = np.cumsum([video.count for video in videos]), []
        for index in np.linspace(0, ends[-1] - 1, min(count, ends[-1])).astype(int):
            video = videos[number := int(np.searchsorted(ends, index, side="right"))]
            frame = int(index - ends[number] + video.count)
            sample.append(read(video, frame, frame + 1))
        return np.concatenate(sample)

    def train_dataloader(self) -> Loader:
        self._ready(split=True)
        source, videos, (rank, world) = self.source, self.splits["train"], self.processes
        half = self.trainer and self.trainer.precision != "32-true"
        frames = PASS_FRAMES["gpu" if self.device.type == "cuda" else "half" if half else "float32"]
        size = self.pass_size(source.pass_size or max(1, frames // source.frames.window))
        listed = source.windows == "listed" and all(video.record.windows for video in videos)
        windows = list(samples(videos)) if listed else WindowDraw(videos, source.frames)

        def plan() -> list[list[tuple[Span, int]]]:
            """Each window comes with the seed of its augmentation."""
            numbers = self.epoch_numbers()
            spans = windows if isinstance(windows, list) else windows.draw(numbers)
            mine = [(spans[i], int(numbers.integers(2**31))) for i in self.shuffled(len(spans), numbers)][rank::world]
            return [mine[start : start + size] for start in range(0, len(mine), size)]

        return Loader(TrainingSet(videos, source, self._training_features()), plan, **self._workers(1))

    def scoring_loader(self, split: str, part: list[Video]) -> Loader:
        drop = self.source.frame_drop if split == "test" else 0
        segments = ScoringSet(part, self.source, self._features(part), drop, self.seed, split)
        return Loader(segments, lambda: self.share(len(segments)), **self._workers(1 / 3))

    def _workers(self, share: float) -> dict[str, Any]:
        count, on_gpu = self.source.workers, self.device.type == "cuda"
        if count is None:  # On a CPU the model already keeps every core busy.
            count = min(MAX_WORKERS, cores() // self.trainer.num_devices - 1) if self.trainer and on_gpu else 0
        if (count := math.ceil(count * share)) <= 0:
            return {}
        options = {"pin_memory": on_gpu, "worker_init_fn": _one_thread, "persistent_workers": True}
        return options | {"num_workers": count}
