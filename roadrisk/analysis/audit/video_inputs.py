"""What a video model's result rests on, from its scores with changed inputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from roadrisk.analysis.audit.findings import Finding, Status
from roadrisk.analysis.audit.measuring import Measured
from roadrisk.analysis.audit.rescoring import cut_short
from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.batches import ScoringSet
from roadrisk.lightning_modules.anticipation.base import AnticipationModule

CHANCE = 0.5
SAME_LOGIT = 1e-3  # Above float32's rounding, which depends on how many frames are encoded together.
SAMPLES_CUT = 10
CHANGED = {
    "frozen": "each video frozen at its first frame",
    "blanked": "grey frames",
    "shuffled": "the frames in random order",
    "text": "the sentence withheld",
    "gaze": "the gaze withheld",
}
SHORTCUTS = {
    "frozen": "Most of the result needs nothing to happen: the look of a scene or a camera may tell its class.",
    "blanked": "Most of the result comes from elsewhere: a clock, or a sentence or gaze that the model is given.",
}


def _measured(table: pl.DataFrame, column: str) -> Measured:
    """By rounded logits, or rounding errors would break the ties between equal frames."""
    risk = pl.col(column).clip(1e-15, 1 - 1e-15)
    return Measured(table.with_columns(risk=(risk / (1 - risk)).log().round(4)))


class Changes:
    """`table` has the risks as they are, and a column for each change."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.table, self.model = table, _measured(table, "risk")

    def finding(self, name: str) -> Finding:
        model, changed, key = self.model, _measured(self.table, name), self.model.key
        if model.point[key] is None:
            raise UserError("the videos that were scored again lack accidents or normal driving.")
        drop = model.less(changed.draws[key]) if model.enough else None
        status, answer = self._verdict(name, changed, drop.low > 0) if drop else ("info", "Too few videos to tell. {}")
        first, second = (
            {"input": label, "videos": some.counts["videos"], key: some.point[key], "interval": some.interval}
            | some.point
            | {"drop": gap and gap.mean, "its_interval": gap and [gap.low, gap.high]}
            for label, some, gap in (("as it is", model, None), (CHANGED[name], changed, drop))
        )
        figures = f"With {CHANGED[name]}, {key} is {second[key]:.3f}, against {first[key]:.3f}."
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
