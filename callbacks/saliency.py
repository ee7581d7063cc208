"""A model's maps: their peaks and their match with true gaze for the predictions table, and a few pictures."""

from typing import Any

import lightning as L
import numpy as np
import polars as pl

from roadrisk.datamodules.video.batches import ScoringBatch, ScoringSet
from roadrisk.datamodules.video.corpus import Video
from roadrisk.datamodules.video.labels import Timeline
from roadrisk.datamodules.video.records import GAZE_SIZE
from roadrisk.datamodules.video.windows import Span
from roadrisk.lightning_modules.devices import gather
from roadrisk.metrics.saliency import Stills, centre_blob, compare

VIDEOS_SHOWN = 6
SHOWN_BEFORE_S = (3.0, 2.0, 1.2, 0.6, 0.0)  # Before the last frame that is shown.


def _against_gaze(predicted: np.ndarray, video: Video, span: Span, elsewhere: np.ndarray) -> dict[str, Any]:
    truth = video.gaze(span.start, span.stop), video.fixations(span.start, span.stop), elsewhere
    centre = compare(np.broadcast_to(centre_blob(GAZE_SIZE), predicted.shape), *truth)
    return compare(predicted, *truth) | {f"centre_{name}": value for name, value in centre.items()}


def _moments(timeline: Timeline) -> np.ndarray:
    last_s = timeline.time_s[timeline.imminent][-1] if timeline.imminent.any() else timeline.time_s[-1]
    return np.unique(np.searchsorted(timeline.time_s, last_s - np.array(SHOWN_BEFORE_S) - 1e-6))


class Saliency(L.Callback):
    """After a test with a DataModule, `table` has those columns for each frame with a map, and `stills` pictures."""

    def on_test_start(self, trainer: Any, module: Any) -> None:
        self.parts: list[pl.DataFrame] = []
        self.stills: list[Stills] = []

    def on_test_batch_end(
        self, trainer: Any, module: Any, scores: Any, batch: ScoringBatch, index: int, dataloader_idx: int = 0
    ) -> None:
        if scores.maps is None:
            return
        loaders = trainer.test_dataloaders
        data: ScoringSet = (loaders[dataloader_idx] if isinstance(loaders, list) else loaders).batches
        split = data.split
        video, spans = data.video_of(batch.index), data.segments[batch.index].spans
        elsewhere = data.fixations_elsewhere(video) if batch.has_gaze else None
        for span, maps in zip(spans, scores.maps, strict=True):
            row, column = np.divmod(maps.flatten(1).argmax(dim=1).numpy(), GAZE_SIZE)
            figures = {"split": split, "sample": span.sample, "time_s": span.timeline(data.videos).time_s}
            figures |= {"peak_x": (column + 0.5) / GAZE_SIZE, "peak_y": (row + 0.5) / GAZE_SIZE}
            figures |= {} if elsewhere is None else _against_gaze(maps.numpy(), video, span, elsewhere)
            self.parts.append(pl.DataFrame(figures)[span.first_scored - span.start :])
        if batch.index % max(1, len(data) // VIDEOS_SHOWN) == 0:  # Evenly spread, and not chosen by merit.
            timeline = spans[0].timeline(data.videos)
            shown = _moments(timeline)
            frames, gaze = (
                np.concatenate([read(i, i + 1) for i in spans[0].start + shown])
                for read in (video.pictures, video.gaze)
            )
            times = timeline.time_s[shown], timeline.lead_s[shown], scores.risks[0].numpy()[shown]
            pictures = frames, scores.maps[0].numpy()[shown], gaze if batch.has_gaze else None
            self.stills.append(Stills(split, video.record.name, *times, *pictures, module.network.maps_risk))

    def on_test_epoch_end(self, trainer: Any, module: Any) -> None:
        parts, self.stills = gather(self.parts), gather(self.stills)
        self.table = pl.concat(parts, how="diagonal").unique(module.KEY).fill_nan(None) if parts else None
