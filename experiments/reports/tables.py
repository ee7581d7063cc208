"""The rows that the terminal and the page both show."""

from dataclasses import dataclass
from typing import Any

GROUPS_FOR_A_VERDICT = 5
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


@dataclass
class Row:
    label: str
    value: str
    interval: str
    controls: list[str]
    reason: str  # Why the value is undefined.


@dataclass
class Table:
    title: str
    controls: list[str]
    rows: list[Row]


def number(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.0f}" if abs(value) >= 100 else f"{value:.3f}"


def table(metrics: dict[str, Any], title: str, labels: dict[str, str], *, paper: bool = False) -> Table:
    section = "paper" if paper else metrics["split"]
    controls = metrics["paper"]["controls"] if paper else metrics["controls"]
    if labels is GAZE:
        controls = {"centre_blob": controls["constant"]}
    rows = []
    for key, label in labels.items():
        interval = None if paper else metrics["intervals"].get(key)
        rows.append(
            Row(
                label,
                number(metrics[section][key]),
                " to ".join(map(number, interval or [])),
                [number(control[key]) for control in controls.values()],
                metrics["undefined"][section].get(key, ""),
            )
        )
    return Table(title, [name.replace("_", " ") for name in controls], rows)


def verdict(metrics: dict[str, Any]) -> str:
    """What the headline figure shows, in a sentence."""
    split = metrics["split"]
    key = "auc" if metrics[split]["auc_matched"] is None else "auc_matched"
    value, interval = metrics[split][key], metrics["intervals"][key]
    if value is None:
        return f"AUC is undefined on this data: {metrics['undefined'][split][key]}."
    name, best = max(((name, control[key]) for name, control in metrics["controls"].items()), key=lambda x: x[1])
    control = f"the best control ({name.replace('_', ' ')}, {best:.3f})"
    if interval is None or metrics["counts"][split]["groups_with_accidents"] < GROUPS_FOR_A_VERDICT:
        return (
            f"{key} is {value:.3f} beside {control}. With accidents in fewer than "
            f"{GROUPS_FOR_A_VERDICT} groups of videos, that shows nothing either way."
        )
    finding = "is above" if interval[0] > best else "is below" if interval[1] < best else "cannot be told from"
    caveat = " Validation chose this checkpoint, so the figure is optimistic." if split == "val" else ""
    return f"{key} {value:.3f} (95%: {interval[0]:.3f} to {interval[1]:.3f}) {finding} {control}.{caveat}"


def scope(metrics: dict[str, Any]) -> str:
    """How much data the figures rest on."""
    split = metrics["split"]
    counts, minutes = metrics["counts"][split], metrics[split]["normal_hours"] * 60
    return (
        f"{split}: {counts['samples']} samples of {counts['videos']} videos in {counts['groups']} groups; "
        f"{counts['imminent_frames']} frames before an accident, {minutes:.1f} minutes of normal driving."
    )
