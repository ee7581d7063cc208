"""What a video run's terminal output and page say."""

from typing import Any

from roadrisk.metrics.intervals import FEWEST_CASES
from roadrisk.reports.tables import View, table, verdict

HEADLINE = {
    "auc_matched": "AUC, at equal positions",
    "auc": "AUC",
    "ap": "AP",
    "mauc": "mAUC at 10% false alarms",
    "lead_s_at_10pct": "Lead time at 10% false alarms (s)",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "accidents_warned": "Accidents warned of",
    "lead_s": "Lead time (s)",
    "false_alarms_per_hour": "False alarms per hour",
}
HORIZONS = {f"{key}_{h}s": f"{key.upper()}, {h} s before" for key in ("auc", "ap") for h in (0.5, 1.0, 1.5)}
AT_THRESHOLD = ("recall", "precision", "accidents_warned", "lead_s", "false_alarms_per_hour")
GAZE = {"kl": "KL (lower is better)", "cc": "CC", "sim": "SIM", "s_auc": "s-AUC"}
PAPER = {"auc": "AUC", "ap": "AP", "tta_0.5": "TTA0.5 (s)", "mtta": "mTTA"}
OTHER_PAPERS = {
    "tta_r80": "TTA at 80% recall",
    "tta_r50": "TTA at 50% recall",
    "ustring_ap": "UString's AP",
    "ustring_mtta": "UString's mTTA",
    "dad_ap": "DAD's AP",
    "dad_mtta": "DAD's mTTA",
    "drive_ap": "DRIVE's AP",
    "drive_frame_auc": "DRIVE's frame AUC",
}


def headline(counts: dict[str, int]) -> str:
    """`auc_matched`, where enough accidents have a normal frame at their position to be compared with."""
    return "auc_matched" if counts["groups_with_matched_accidents"] >= FEWEST_CASES else "auc"


def _verdict(metrics: dict[str, Any]) -> str:
    counts = metrics["counts"][metrics["split"]]
    key, few = headline(counts), counts["groups_with_accidents"] < FEWEST_CASES
    return verdict(metrics, key, f"accidents in fewer than {FEWEST_CASES} groups of videos" if few else "")


def view(metrics: dict[str, Any]) -> View:
    split = metrics["split"]
    counts, minutes = metrics["counts"][split], metrics[split]["normal_hours"] * 60
    scope = (
        f"{split}: {counts['samples']} samples of {counts['videos']} videos in {counts['groups']} groups; "
        f"{counts['imminent_frames']} frames before an accident, {minutes:.1f} minutes of normal driving."
    )
    tables = {
        "headline": table(metrics, "Anticipation", HEADLINE),
        "horizons": table(metrics, "Horizon", HORIZONS),
        "gaze": table(metrics | {"controls": {"centre_blob": metrics["controls"]["constant"]}}, "Gaze", GAZE),
        "paper": table(metrics, "The papers' metrics", PAPER | OTHER_PAPERS, paper=True),
    }
    gaze = [] if metrics[split]["kl"] is None else [tables["gaze"]]
    if fixed := metrics.get("fixed_thresholds"):
        labels = {key: HEADLINE[key] for key in AT_THRESHOLD}
        tables["thresholds"] = table(metrics | {"controls": fixed}, "Moving threshold", labels)
    moving = [tables["thresholds"]] if fixed else []
    brief = [tables["headline"], *moving, *gaze, table(metrics, "The papers' metrics", PAPER, paper=True)]
    return View("anticipation.html", _verdict(metrics), scope, tables, brief)
