"""Risk scores into the predictions table, and validation's metrics and threshold."""

import math
from typing import Any

import polars as pl

from callbacks.collector import Collector
from callbacks.metrics.anticipation import Anticipation, best_threshold, risk_loss
from callbacks.metrics.frames import Frames
from datamodules.errors import UserError
from datamodules.video.batches import ScoringBatch, ScoringSet
from lightning_modules.anticipation.base import Scores

LOGGED = ("auc", "auc_matched", "ap", "mauc", "precision", "recall", "f1", "lead_s")


class AnticipationCallback(Collector):
    def collect(self, data: ScoringSet, batch: ScoringBatch, scores: Scores) -> None:
        record = data.video_of(batch.index).record
        for span, risk in zip(data.segments[batch.index].spans, scores.risks, strict=True):
            if risk.isnan().any():
                raise UserError(f"The model's score on {record.name} is not a number. Try a lower --model.lr.")
            timeline = span.timeline(data.videos)
            names = {"split": data.split, "sample": span.sample, "video": record.name, "group": record.group}
            times = {"accident_s": timeline.accident_s, "onset_s": timeline.onset_s}
            rows = pl.DataFrame(names | {"time_s": timeline.time_s, "risk": risk.numpy()} | times)
            self.parts.append(rows[span.first_scored - span.start :])

    def on_validation_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        self.collect(trainer.val_dataloaders.dataset, batch, outputs)

    def on_validation_epoch_end(self, trainer: Any, module: Any) -> None:
        self.finish()
        if self.table is None or trainer.sanity_checking:
            return
        frames = Frames(self.table)
        risk = frames.column("risk")
        if module.fits_threshold:
            module.threshold = best_threshold(frames, risk)
        figures = Anticipation(frames, risk, module.threshold).point()
        logged = {f"val/{name}": figures[name] for name in LOGGED} | {"val/loss": risk_loss(frames, risk)}
        if math.isnan(logged[module.monitor]):
            raise UserError(f"{module.monitor} is undefined on these validation videos. Try --model.monitor loss.")
        # Every process has the same table, so the same figures: the maximum is only a formality.
        module.log_dict(logged, sync_dist=True, reduce_fx="max")
