"""What a severity run's terminal output and page say."""

from dataclasses import dataclass
from typing import Any

from roadrisk.datamodules.tabular.records import by_kind
from roadrisk.metrics.intervals import FEWEST_CASES
from roadrisk.reports.tables import View, table, verdict

PAPER = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}


@dataclass
class SeverityView(View):
    fitting: dict[str, Any]  # What the first fold's fitting found.
    kinds: dict[str, str]  # The columns of each kind.


def _size(cost: dict[str, float]) -> str:
    trees = f"{cost['trees']:,} tree{'s' * (cost['trees'] > 1)}, " if "trees" in cost else ""
    parameters, flops = cost["parameters"], cost["flops_per_row"]
    size = f"{parameters / 1e6:.2f} M" if parameters >= 1e5 else f"{parameters:,}"
    work = f"{flops / 1e6:.1f} MFLOP" if flops >= 1e5 else f"{flops:,} operations"
    return f"{trees}{size} parameters, {work}"


def view(metrics: dict[str, Any]) -> View:
    split = metrics["split"]
    counts = metrics["counts"][split]
    classes = counts["classes"]
    headline = {
        "auc": "AUC, macro",
        "log_loss": "Log loss (lower is better)",
        "accuracy": "Accuracy",
        "balanced_accuracy": "Balanced accuracy",
        "macro_f1": "Macro F1",
        "micro_auc": "AUC, micro",
        "quadratic_kappa": "Quadratic kappa",
        "calibration_error": "Calibration error (lower is better)",
        "worst_in_riskiest_tenth": f"Share of {list(classes)[-1]} in the riskiest tenth",
    }
    kinds = {"auc": "AUC", "precision": "Precision", "recall": "Recall"}
    per_class = {f"{key}_{name}": f"{label}, {name}" for key, label in kinds.items() for name in classes}
    tables = {
        "headline": table(metrics, "Severity", headline),
        "classes": table(metrics, "By class", per_class),
        "paper": table(metrics, "The papers' metrics", PAPER, paper=True),
    }
    scope = f"{split}: {counts['rows']:,} rows ({', '.join(f'{count:,} {name}' for name, count in classes.items())})."
    if cost := metrics.get("cost"):
        scope += f" {_size(cost)} and {cost['ms_per_row']:.3f} ms per row on the CPU."
    few = f"fewer than {FEWEST_CASES} rows of a class" if min(classes.values()) < FEWEST_CASES else ""
    fitting = metrics["fitting"][0] if metrics.get("fitting") else {}
    kinds = by_kind(metrics.get("kinds", {}))
    finding = verdict(metrics, "auc", few)
    return SeverityView("severity.html", finding, scope, tables, list(tables.values()), fitting, kinds)
