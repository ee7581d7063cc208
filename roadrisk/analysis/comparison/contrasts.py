"""The figures that a comparison shows and can test, and each variant's paired test against the reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from roadrisk.analysis.comparison.runs import OF_THE_LIKELIEST, Run, Study, why_unpaired
from roadrisk.analysis.sweeps.definition import PaperTable
from roadrisk.core.console import in_parallel
from roadrisk.core.errors import UserError, suggest
from roadrisk.metrics.intervals import FEWEST_CASES, LEVEL, Difference, holm, paired_test, redraw
from roadrisk.reports import anticipation_view, severity_view

HEADLINE = {
    "anticipation": {
        "auc_matched": "AUC, matched",
        "auc": "AUC",
        "ap": "AP",
        "mauc": "mAUC",
        "lead_s_at_10pct": "Lead at 10% (s)",
        "f1": "F1",
        "false_alarms_per_hour": "False alarms/h",
    },
    "severity": {
        "auc": "AUC",
        "log_loss": "Log loss",
        "accuracy": "Accuracy",
        "balanced_accuracy": "Balanced accuracy",
        "macro_f1": "Macro F1",
        "micro_auc": "Micro AUC",
        "calibration_error": "Calibration error",
    },
}
PAPER = {
    task: {f"paper.{key}": label for key, label in view.PAPER.items()}
    for task, view in (("anticipation", anticipation_view), ("severity", severity_view))
}
TESTABLE = {
    "anticipation": [
        *(key for key in anticipation_view.HEADLINE if key != "false_alarms_per_hour"),
        *anticipation_view.HORIZONS,
        *anticipation_view.GAZE,
    ],
    "severity": [*HEADLINE["severity"], "quadratic_kappa", "worst_in_riskiest_tenth", *OF_THE_LIKELIEST],
}
LOWER_IS_BETTER = ("log_loss", "calibration_error", "kl")
TOO_FEW = "Fewer than {} test groups have {}, which shows nothing either way."
# The starts of figures whose names a run decides.
OPEN_ENDED = ("paper.", "cost.", "auc_", "precision_", "recall_")


def heading(task: str, metric: str) -> str:
    return f"{PAPER[task][metric]} (papers)" if metric in PAPER[task] else HEADLINE[task].get(metric, metric)


def check_figures(task: str, metrics: Sequence[str], tables: Sequence[PaperTable]) -> None:
    if task not in TESTABLE:
        raise UserError(f"Video models and severity models can be compared, and not {task} models.")
    for metric in metrics:
        if metric not in TESTABLE[task]:
            raise UserError(f"--metrics {metric}: no figure that can be tested. {suggest(metric, TESTABLE[task])}")
    known = [*TESTABLE[task], *HEADLINE[task], "train_accuracy", "kernel_mape"]
    for table in tables:
        for figure, _ in table.columns.values():
            if figure not in known and not figure.startswith(OPEN_ENDED):
                raise UserError(f"The table {table.title}: no figure {figure}. {suggest(figure, known)}")


@dataclass
class Contrast:
    label: str
    metric: str
    pairs: int
    difference: Difference | None = None
    corrected: float | None = None
    obstacle: str = ""  # Why there is no test.

    @property
    def finding(self) -> str:
        if self.difference is None or self.corrected is None:
            return "not tested"
        if self.corrected >= LEVEL:
            return "within noise"
        return "better" if (self.difference.mean < 0) == (self.metric in LOWER_IS_BETTER) else "worse"


def tested_metrics(study: Study) -> list[str]:
    """The headline, unless others were chosen."""
    matched = study.task == "anticipation" and all(run.cases("auc_matched") >= FEWEST_CASES for run in study.runs)
    return study.metrics or ["auc_matched" if matched else "auc"]


def _pairs(runs: list[Run], references: list[Run]) -> list[tuple[Run, Run]]:
    """On equal test data: first of equal seeds, and then of others, as with an official split."""
    pairs, free = dict[Run, Run](), list(references)
    for same_seed in (True, False):
        for run in (run for run in runs if run not in pairs):
            fits = (o for o in free if o.test_data == run.test_data and (o.seed == run.seed or not same_seed))
            if other := next(fits, None):
                free.remove(other)
                pairs[run] = other
    return list(pairs.items())


def _obstacle(study: Study, label: str, pairs: list[tuple[Run, Run]]) -> str:
    """A seed that only one side has run is left out. A seed whose test data differs is a sign of other data."""
    runs, references = study.variants[label], study.variants[study.against]
    if not (runs and references):
        return f"{study.against if runs else label} has no finished run."
    twins = [(run, o) for run in runs for o in references if run.seed == o.seed and run.test_data != o.test_data]
    if pairs and not twins:
        return ""
    cause = why_unpaired(*(twins or [(runs[0], references[0])])[0])
    if study.must_pair:
        raise UserError(f"Runs whose test data differ cannot be paired. {cause}\nTest both on the same data first.")
    return f"The test data differ. {cause}"


def contrasts(study: Study) -> list[Contrast]:
    metrics, others = tested_metrics(study), [label for label in study.variants if label != study.against]
    pairs = {label: _pairs(study.variants[label], study.variants[study.against]) for label in others}
    obstacles = {label: _obstacle(study, label, pairs[label]) for label in others}
    runs = list(dict.fromkeys(run for label in others if not obstacles[label] for pair in pairs[label] for run in pair))
    groups = pl.concat([run.groups for run in runs or study.runs]).unique().sort()

    def draw(run: Run) -> dict[str, np.ndarray]:
        return redraw(run.scorer(metrics), len(groups), groups.search_sorted(run.groups).to_numpy())

    draws, result = dict(zip(runs, in_parallel(draw, runs, "Redrawing the test groups"), strict=True)), []
    for metric in metrics:
        for label in others:
            result.append(contrast := Contrast(label, metric, len(pairs[label]), obstacle=obstacles[label]))
            if contrast.obstacle:
                continue
            if (cases := min(run.cases(metric) for run, _ in pairs[label])) < FEWEST_CASES:
                what = "an accident to score" if study.task == "anticipation" else "the rarest class"
                contrast.obstacle = TOO_FEW.format(FEWEST_CASES, what)
                continue
            ours, theirs = (np.stack([draws[pair[side]][metric] for pair in pairs[label]]) for side in (0, 1))
            contrast.difference = paired_test(ours, theirs, cases)
            contrast.obstacle = "" if contrast.difference else f"{metric} is undefined on this data."
    tested = [(contrast, contrast.difference.p) for contrast in result if contrast.difference]
    for (contrast, _), corrected in zip(tested, holm([p for _, p in tested]), strict=True):
        contrast.corrected = corrected
    return result
