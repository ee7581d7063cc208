"""Risk scores into the predictions table, and validation's metrics and threshold."""

from typing import Any, ClassVar

import polars as pl

from roadrisk.callbacks.collector import Collector
from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.batches import ScoringBatch, ScoringSet
from roadrisk.lightning_modules.anticipation.base import Scores
from roadrisk.metrics.anticipation import Anticipation, best_threshold, risk_loss
from roadrisk.metrics.frames import Frames

LOGGED = ("auc", "auc_matched", "ap", "mauc", "precision", "recall", "f1", "lead_s")


class AnticipationCallback(Collector):
    KEY: ClassVar = ["split", "sample", "time_s"]

    def collect(self, split: str, data: ScoringSet, batch: ScoringBatch, scores: Scores) -> None:
        record = data.video_of(batch.index).record
        spans = data.segments[batch.index].spans
        for i, (span, risk, threshold) in enumerate(zip(spans, scores.risks, scores.thresholds, strict=True)):
            if risk.isnan().any():
                raise UserError(f"The model's score on {record.name} is not a number. Try a lower --model.lr.")
            timeline = span.timeline(data.videos)
            group = record.source_video or record.group
            names = {"split": split, "sample": span.sample, "video": record.name, "group": group}
            times = {"accident_s": timeline.accident_s, "onset_s": timeline.onset_s, "threshold": threshold.numpy()}
            times |= {"ttc_s": scores.ttc_s[i].numpy()} if scores.ttc_s else {}
            rows = pl.DataFrame(names | {"time_s": timeline.time_s, "risk": risk.numpy()} | times)
            self.parts.append(rows[span.first_scored - span.start :])

    def validate(self, table: pl.DataFrame, module: Any) -> dict[str, float]:
        frames = Frames(table)
        risk = frames.column("risk")
        if module.fits_threshold:
            module.threshold = best_threshold(frames, risk)
        threshold = module.threshold if module.fits_threshold else frames.column("threshold")
        figures = Anticipation(frames, risk, threshold).point()
        module.reached_lead_s.fill_(figures["lead_s_at_10pct"]).nan_to_num_()
        return {name: figures[name] for name in LOGGED} | {"loss": risk_loss(frames, risk)}
