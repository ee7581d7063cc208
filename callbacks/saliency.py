"""Predicted against true gaze: per-frame figures for the predictions table, and a few pictures."""

import numpy as np
import polars as pl

from callbacks.anticipation import AnticipationCallback
from callbacks.collector import Collector, gather
from callbacks.metrics.saliency import centre_blob, compare
from datamodules.video.batches import ScoringBatch, ScoringSet
from datamodules.video.records import GAZE_SIZE
from datamodules.video.stills import GazeStill
from lightning_modules.anticipation.base import Scores

STILLS = 6


class SaliencyCallback(Collector):
    KEY = AnticipationCallback.KEY

    def __init__(self) -> None:
        super().__init__()
        self.stills: list[GazeStill] = []

    def collect(self, split: str, data: ScoringSet, batch: ScoringBatch, scores: Scores) -> None:
        if scores.maps is None:
            return
        segment, video, predicted = (data.segments[batch.index], data.video_of(batch.index), scores.maps.numpy())
        true = video.gaze(segment.start, segment.stop)
        truth = true, video.fixations(segment.start, segment.stop), data.fixations_elsewhere(video)
        centre = compare(np.broadcast_to(centre_blob(GAZE_SIZE), true.shape), *truth)
        timeline = video.timeline(segment.start, segment.stop)
        figures = pl.DataFrame(
            {"time_s": timeline.time_s} | compare(predicted, *truth) | {f"centre_{k}": v for k, v in centre.items()}
        )
        for span in segment.spans:
            rows = figures[span.first_scored - segment.start : span.stop - segment.start]
            self.parts.append(rows.with_columns(split=pl.lit(split), sample=pl.lit(span.sample)))
        if batch.index % max(1, len(data) // STILLS) == 0:  # Evenly spread, and not chosen by merit.
            i = int(np.argmax(timeline.imminent)) if timeline.imminent.any() else len(true) // 2
            frame, time_s = batch.frames[i].cpu().numpy().copy(), timeline.time_s[i]
            self.stills.append(GazeStill(split, video.record.name, time_s, frame, true[i].copy(), predicted[i].copy()))

    def finish(self) -> None:
        super().finish()
        self.stills = gather(self.stills)
