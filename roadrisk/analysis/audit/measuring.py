"""Some rows of a predictions table of either task, with their figures under redrawn groups."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl

from roadrisk.core.arrays import Floats
from roadrisk.core.errors import UserError
from roadrisk.metrics import severity
from roadrisk.metrics.anticipation import Anticipation
from roadrisk.metrics.anticipation_results import count_frames
from roadrisk.metrics.controls import video_controls
from roadrisk.metrics.frames import Frames
from roadrisk.metrics.intervals import Figures
from roadrisk.metrics.layout import nulls
from roadrisk.metrics.paired import FEWEST_CASES, Difference, paired_test, redraw
from roadrisk.reports.anticipation_view import headline


class Measured:
    """`keys` are the figures to show, and `key` the one to judge by. `cases` counts the groups that each rests on."""

    figures: Figures
    controls: Callable[[], dict[str, Figures]]

    def __init__(self, table: pl.DataFrame, within: "Measured | None" = None) -> None:
        """A part of the rows shares its draws of the groups with the whole, which it is `within`."""
        self.table, self.groups = table, table["group"].unique().sort()
        self.all_groups: pl.Series = within.groups if within else self.groups
        self._of_frames() if "risk" in table.columns else self._of_records()
        self.key: str = within.key if within else self.key

    def _of_frames(self) -> None:
        frames = Frames(self.table)
        counts = count_frames(frames)
        self.key, self.keys = headline(counts), ["auc_matched", "auc"]
        self.cases = {"auc_matched": counts["groups_with_matched_accidents"], "auc": counts["groups_with_accidents"]}
        self.counts = {name: counts[name] for name in ("videos", "groups_with_accidents", "normal_frames")}
        self.figures = Anticipation(frames, frames.column("risk"), 0.5).aucs
        self.controls = lambda: {n: Anticipation(frames, risk, 0.5).aucs for n, risk in video_controls(frames).items()}

    def _of_records(self) -> None:
        rows = severity.Rows(self.table)
        self.key, self.keys = "auc", ["auc", "log_loss"]
        rarest = min(len(np.unique(rows.group[rows.label == index])) for index in range(len(rows.classes)))
        self.cases = dict.fromkeys(self.keys, rarest)
        self.counts = {"rows": len(self.table), "in_the_worst_class": int((rows.label == len(rows.classes) - 1).sum())}
        self.figures = severity.Severity(rows, rows.probabilities, rows.predicted).of_probabilities
        self.controls = lambda: {name: scorer.of_probabilities for name, scorer in severity.controls(rows).items()}

    @property
    def enough(self) -> bool:
        return self.cases[self.key] >= FEWEST_CASES and self.point[self.key] is not None

    def need_enough(self) -> None:
        if not self.enough:
            what = "an accident beside normal driving" if "risk" in self.table.columns else "the rarest class"
            raise UserError(f"fewer than {FEWEST_CASES} of the groups that were tested have {what}.")

    @cached_property
    def point(self) -> dict[str, float | None]:
        figures = self.figures(np.ones((len(self.groups), 1)))
        return nulls({key: float(figures[key][0]) for key in self.keys})

    def redrawn(self, figures: Figures) -> dict[str, Floats]:
        return redraw(figures, len(self.all_groups), self.all_groups.search_sorted(self.groups).to_numpy())

    @cached_property
    def draws(self) -> dict[str, Floats]:
        return self.redrawn(self.figures)

    @property
    def interval(self) -> list[float] | None:
        """As wide as the tests take it to be, which with few groups is wider than the bootstrap's percentiles."""
        found = self.less(0) if self.enough else None
        return [max(found.low, 0.0), min(found.high, 1.0)] if found else None

    def less(self, other: Floats | float, key: str | None = None) -> Difference | None:
        """A figure of these rows less a number, or less another's draws."""
        key = key or self.key
        return paired_test(self.draws[key], np.asarray(other), self.cases[key])
