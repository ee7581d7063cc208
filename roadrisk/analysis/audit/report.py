"""Carrying out a run's checks, and their findings on the page and in the terminal."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from roadrisk.analysis.audit.audited import Audited
from roadrisk.analysis.audit.findings import QUESTIONS, Finding, carry_out
from roadrisk.analysis.audit.performance import beats_controls, paper_metrics
from roadrisk.core.console import say
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.metrics.layout import FORMAT
from roadrisk.reports import page, plotting, terminal
from roadrisk.reports.tables import number

Findings = Sequence[Mapping[str, Any]]
# In the order of the page, each with its word and its style in a terminal.
STATUSES = {
    "problem": ("Problem", "bold red"),
    "not_checked": ("Not checked", "yellow"),
    "info": ("Note", "cyan"),
    "clear": ("Clear", "green"),
}
OF_FIGURES = ("auc_matched", "log_loss", "macro_f1")  # Headings that are keys of metrics.json.

OF_THE_RUN = ("recipe", "dataset", "simulated", "protocol", "seed", "folds", "notes")


def _summary(findings: Findings) -> str:
    counts = Counter(finding["status"] for finding in findings)
    problems, skipped = counts["problem"], counts["not_checked"]
    found = f"{problems or 'No'} problem{'s' * (problems > 1)} found in {len(findings) - skipped} checks."
    return found + (f" {skipped} more could not be made." if skipped else "")


def _cell(value: Any) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return number(value)
        case list():
            return " to ".join(map(number, value))
    return value or ""


def _in_order(findings: Findings) -> list[Mapping[str, Any]]:
    return sorted(findings, key=lambda finding: list(STATUSES).index(finding["status"]))


def view(findings: Findings) -> list[dict[str, Any]]:
    """The findings, worst first, each with its evidence as cells. Text stands left, and numbers right."""
    shown = []
    for finding in _in_order(findings):
        rows = finding["evidence"]
        keys = list(rows[0]) if rows else []
        table = {
            "headings": [key if key in OF_FIGURES else key.replace("_", " ") for key in keys],
            "text": [any(isinstance(row[key], str) for row in rows) for key in keys],
            "rows": [[_cell(row[key]) for key in keys] for row in rows],
        }
        shown.append({**finding, **table, "word": STATUSES[finding["status"]][0]})
    return shown


def show(findings: Findings, notes: Sequence[str]) -> None:
    console = terminal.output()
    for finding in _in_order(findings):
        word, style = STATUSES[finding["status"]]
        console.print(f"{word}: {finding['question']}", style=style, soft_wrap=True)
        console.print(f"  {finding['answer']}", soft_wrap=True)
    terminal.conclude(console, _summary(findings), notes)


def _checks(run: Audited, most_videos: int) -> dict[str, Callable[[], Finding]]:
    if run.task == "anticipation":
        from roadrisk.analysis.audit.anticipation import VideoChecks

        return VideoChecks(run, most_videos).checks()
    from roadrisk.analysis.audit.severity import TableChecks

    return TableChecks(run).checks()


def audit_run(run: Audited, out: Path, most_videos: int) -> None:
    about = {"run": run.path.resolve().name, "split": run.split} | {key: run.about[key] for key in OF_THE_RUN}
    if run.split == "val":
        about["notes"].append("The run has no test split, so validation is audited. It chose the checkpoint.")
    if run.about.get("init"):
        about["notes"].append(f"The run started from {run.about['init']}, whose training data is not compared.")
    shared = {
        "controls": lambda: beats_controls(run.model),
        "paper_metrics": lambda: paper_metrics(run.metrics["paper"]),
    }
    with plotting.style():
        found = carry_out(shared | _checks(run, most_videos))
        pictures = plotting.as_png({name: one.picture for name, one in found.items() if one.picture}, about)
    findings = [
        {"check": name, "question": QUESTIONS[name], "status": f.status, "answer": f.answer, "evidence": f.evidence}
        for name, f in found.items()
    ]
    summary = _summary(findings)
    audit = {"format": FORMAT, "summary": summary, "findings": findings, "provenance": about}
    html = page.render("analysis/audit/report.html", pictures, about=about, summary=summary, shown=view(findings))
    RunFolder(out).write_all({"audit.json": audit, "report.html": html})
    show(findings, about["notes"])
    say(f"Report: {out / 'report.html'}")
