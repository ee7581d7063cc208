"""A run's figures under redrawn groups: beside scorers that never look, and by weather, light and other slices."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from roadrisk.analysis.audit.findings import Finding, listed
from roadrisk.analysis.comparison.contrasts import LOWER_IS_BETTER
from roadrisk.core.arrays import Floats
from roadrisk.core.console import with_progress
from roadrisk.core.errors import UserError
from roadrisk.metrics import severity
from roadrisk.metrics.anticipation import Anticipation, Frames, video_controls
from roadrisk.metrics.anticipation_results import count_frames
from roadrisk.metrics.intervals import FEWEST_CASES, LEVEL, Difference, Figures, holm, paired_test, redraw
from roadrisk.metrics.layout import nulls
from roadrisk.reports.anticipation_view import headline

PUBLISHED = ("auc", "ap", "tta_0.5", "mtta", "accuracy", "precision", "recall", "f1")

MOST_VALUES = 64
MATERIAL = 0.05  # Of AUC. With many rows, any two slices differ by something.
NOT_GIVEN = "not given"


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


def beats_controls(model: Measured) -> Finding:
    """It must beat all of them, so the intervals need no correction for their number."""
    if not model.enough:
        what = "an accident beside normal driving" if "risk" in model.table.columns else "the rarest class"
        raise UserError(f"fewer than {FEWEST_CASES} of the groups that were tested have {what}.")
    evidence, unbeaten = [], {key: list[str]() for key in model.keys}
    draws = {name: model.redrawn(figures) for name, figures in model.controls().items()}
    for key in model.keys:
        for name, control in draws.items():
            if gap := model.less(control[key], key):
                beaten = bool(gap.high < 0 if key in LOWER_IS_BETTER else gap.low > 0)
                unbeaten[key] += [] if beaten else [name.replace("_", " ")]
                evidence.append(
                    {"figure": key, "control": name, "model": model.point[key], "its_figure": float(control[key][0])}
                    | {"difference": gap.mean, "interval": [gap.low, gap.high], "beaten": beaten}
                )
    own, failed = f"Its {model.key} of {model.point[model.key]:.3f}", unbeaten.pop(model.key)
    if failed:
        answer = f"No. {own} is not shown to be above {listed(failed)}, so this test shows no skill."
        return Finding("problem", answer, evidence)
    others = "".join(f" On {key}, it is not shown to beat {listed(some)}." for key, some in unbeaten.items() if some)
    return Finding("clear", f"Yes. {own} is above each, by a paired 95% interval.{others}", evidence)


def paper_metrics(paper: Mapping[str, Any]) -> Finding:
    evidence = []
    for key in (key for key in PUBLISHED if paper.get(key) is not None):
        if theirs := {name: figures[key] for name, figures in paper["controls"].items() if figures[key] is not None}:
            best = max(theirs, key=theirs.__getitem__)
            evidence.append({"figure": key, "best_control": best, "model": paper[key], "its_figure": theirs[best]})
    if not evidence:
        return Finding("not_checked", "Not checked, because this data defines none of them.")
    if matched := [row["figure"] for row in evidence if row["its_figure"] >= row["model"] - 1e-9]:
        answer = f"Not all. On {listed(matched)} a control does at least as well, so that is no evidence of skill."
        return Finding("info", answer, evidence)
    return Finding("info", "The model is ahead on each. These figures have no intervals.", evidence)


def _values(column: pl.Series) -> list[tuple[str, pl.Series]]:
    """Each value in words, with its rows. A number with many values is cut into quarters."""
    if column.dtype.is_numeric() and column.n_unique() > MOST_VALUES / 2:
        quarter = pl.Series(np.searchsorted(np.nanquantile(column.to_numpy(), [0.25, 0.5, 0.75]), column.to_numpy()))
        parts = [(quarter == index) & column.is_not_null() for index in range(4)]
        found = [(f"{column.filter(p).min():g} to {column.filter(p).max():g}", p) for p in parts if p.any()]  # type: ignore[str-bytes-safe]
    else:
        values = column.drop_nulls().unique().to_list()
        values.sort(key=lambda v: (v.zfill(12) if v.isdigit() else v) if isinstance(v, str) else v)
        found = [(f"{v:g}" if isinstance(v, float) else str(v), column.eq_missing(v)) for v in values]
    return found + ([(NOT_GIVEN, column.is_null())] if column.has_nulls() else [])


def _against_the_others(part: Measured, parts: list[Measured]) -> Difference | None:
    """The others are each measured within themselves, since holding a strong input fixed lowers any slice's AUC."""
    others = [other for other in parts if other is not part and other.enough]
    if not (part.enough and others):
        return None
    draws = np.ma.masked_invalid([other.draws[part.key] for other in others])
    return part.less(np.ma.filled(np.ma.average(draws, 0, [other.cases[part.key] for other in others]), np.nan))


def by_slice(model: Measured, conditions: pl.DataFrame, advice: str) -> Finding:
    """`conditions` has a row for each of the model's, and `advice` says how to get some."""
    usable = [c for c in conditions if 1 < c.n_unique() <= (len(c) if c.dtype.is_numeric() else MOST_VALUES)]
    if not usable:
        raise UserError(f"nothing that is known of the test data divides it into 2 to {MOST_VALUES} parts. {advice}")
    evidence, gaps = list[dict](), dict[int, Difference]()
    for column in with_progress(usable, len(usable), "Slices"):
        parts = {value: Measured(model.table.filter(rows), model) for value, rows in _values(column)}
        for value, part in parts.items():
            if gap := _against_the_others(part, list(parts.values())):
                gaps[len(evidence)] = gap
            figures = {model.key: part.point[model.key], "interval": part.interval} | part.point
            evidence.append({"by": column.name, "value": value, **part.counts, **figures, "worse": None})
    for (index, gap), p in zip(gaps.items(), holm([gap.p for gap in gaps.values()]), strict=True):
        evidence[index]["worse"] = bool(p < LEVEL and gap.mean <= -MATERIAL)
    if worse := [f"{row['by']} is {row['value']} ({row[model.key]:.3f})" for row in evidence if row["worse"]]:
        answer = f"Yes. Its {model.key} is {model.point[model.key]:.3f} overall, and worse where {listed(worse)}."
        return Finding("problem", answer, evidence)
    if not gaps:
        return Finding("info", "The slices are too small to compare. Their figures are below.", evidence)
    answer = f"Not that this test shows. {len(gaps)} of the {len(evidence)} slices are large enough to compare."
    return Finding("clear", answer, evidence)
