"""The model beside scorers that never look."""

from collections.abc import Mapping
from typing import Any

from roadrisk.analysis.audit.findings import Finding, listed
from roadrisk.analysis.audit.measuring import Measured
from roadrisk.analysis.comparison.figures import LOWER_IS_BETTER

PUBLISHED = ("auc", "ap", "tta_0.5", "mtta", "accuracy", "precision", "recall", "f1")


def beats_controls(model: Measured) -> Finding:
    """It must beat all of them, so the intervals need no correction for their number."""
    model.need_enough()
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
