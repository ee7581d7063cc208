"""Carrying out a run's checks, and writing the findings."""

from collections.abc import Callable
from pathlib import Path

from roadrisk.analysis.audit import report
from roadrisk.analysis.audit.audited import Audited
from roadrisk.analysis.audit.controls import beats_controls, paper_metrics
from roadrisk.analysis.audit.findings import QUESTIONS, Finding, carry_out
from roadrisk.core.console import say
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.metrics.layout import FORMAT
from roadrisk.reports import page, plotting

OF_THE_RUN = ("recipe", "dataset", "simulated", "protocol", "seed", "folds", "notes")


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
    summary = report.summary(findings)
    RunFolder(out).write_all(
        {
            "audit.json": {"format": FORMAT, "summary": summary, "findings": findings, "provenance": about},
            "report.html": page.render(
                "analysis/audit/report.html", pictures, about=about, summary=summary, shown=report.view(findings)
            ),
        }
    )
    report.show(findings, about["notes"])
    say(f"Report: {out / 'report.html'}")
