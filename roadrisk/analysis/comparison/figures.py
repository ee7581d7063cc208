"""The figures that a comparison shows, and those that it can test."""

from collections.abc import Sequence

from roadrisk.analysis.comparison.runs import OF_THE_LIKELIEST
from roadrisk.analysis.sweeps.definition import PaperTable
from roadrisk.core.errors import UserError, suggest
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
    known = [*TESTABLE[task], *HEADLINE[task], "train_accuracy"]
    for table in tables:
        for figure, _ in table.columns.values():
            if figure not in known and not figure.startswith(OPEN_ENDED):
                raise UserError(f"The table {table.title}: no figure {figure}. {suggest(figure, known)}")
