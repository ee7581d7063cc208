"""What a geo-context run's terminal output and page say and show."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from roadrisk.alerts.data.records import STRAIGHT_AHEAD_M, Box, Frame
from roadrisk.alerts.metrics import GROUPS_FOR_AN_INTERVAL, is_placed
from roadrisk.reports.plotting import BLUE, GREEN, GREY, ORANGE, WIDTH, History, by_epoch
from roadrisk.reports.tables import Table, View, table

PLACING = {
    "found": "Objects found",
    "distance_error_median": "Relative distance error, median",
    "distance_error_p90": "Relative distance error, 90th percentile",
    "side_right": "Side right (left, ahead or right)",
    "side_opposite": "Left and right swapped",
    "object_right": "Object right",
}
WORDING = {"passed": "Alerts that agree with their facts", "loss": "Loss on the plain sentence"}
FRAMES_SHOWN, ALERTS_SHOWN = 4, 12


@dataclass
class GeoView(View):
    examples: list[dict[str, Any]]


def view(metrics: dict[str, Any], rows: pl.DataFrame) -> GeoView:
    def beside(control: str, title: str, labels: dict[str, str]) -> Table:
        return table(metrics | {"controls": {control: metrics["controls"][control]}}, title, labels)

    split = metrics["split"]
    figures, counts = metrics[split], metrics["counts"][split]
    tables, findings = {}, []
    if is_placed(rows):
        tables["placing"] = beside("constant", "Placing", PLACING)
        error = figures["distance_error_median"]
        how = "" if error is None else f", with a median distance error of {error:.0%}"
        findings.append(f"{figures['found']:.0%} of the objects are found{how}.")
    tables["wording"] = beside("stock_model", "Wording", WORDING)
    if (passed := figures["passed"]) is not None:
        stock = metrics["controls"]["stock_model"]["passed"]
        findings.append(f"{passed:.0%} of the alerts agree with their facts, and {stock:.0%} of the stock model's.")
    sizes = (f"{count:,} {name.removesuffix('s') if count == 1 else name}" for name, count in counts.items())
    scope = f"{split}: {', '.join(sizes)}."
    if counts["groups"] < GROUPS_FOR_AN_INTERVAL:
        scope += " That is too few groups for intervals."
    examples = rows.drop_nulls("alert").unique("alert", keep="first", maintain_order=True).head(ALERTS_SHOWN).to_dicts()
    return GeoView("alerts/report.html", " ".join(findings), scope, tables, list(tables.values()), examples)


def _places(rows: pl.DataFrame) -> Figure:
    figure = Figure((WIDTH, 3.6))
    panels = {"distance_m": "Metres ahead", "lateral_m": "Metres to the right"}
    for axes, (column, title) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        axes.axline((0, 0), slope=1, color=GREY, linewidth=1)
        axes.plot(rows[column], rows[f"found_{column}"], ".", color=BLUE)
        axes.set(title=title, xlabel="labelled", ylabel="estimated")
    figure.axes[1].axvspan(-STRAIGHT_AHEAD_M, STRAIGHT_AHEAD_M, color=GREY, alpha=0.2, linewidth=0)
    return figure


def _frames(rows: pl.DataFrame, frames: Mapping[str, Frame]) -> Figure:
    """The frames with the most objects."""
    names = rows.group_by("frame").len().sort("len", "frame", descending=[True, False])["frame"][:FRAMES_SHOWN]
    pictures = {name: frames[name].load() for name in names}
    tall = max(picture.shape[0] / picture.shape[1] for picture in pictures.values())
    columns = 1 if tall < 0.4 else 2
    lines = -(-len(names) // columns)
    figure = Figure((WIDTH, lines * (WIDTH / columns * tall + 0.3)))

    def frame_box(box: Box, colour: str) -> Rectangle:
        return Rectangle(box[:2], box[2] - box[0], box[3] - box[1], fill=False, edgecolor=colour, linewidth=1.2)

    for number, (name, picture) in enumerate(pictures.items(), 1):
        axes = figure.add_subplot(lines, columns, number, title=name)
        axes.imshow(picture)
        axes.set_axis_off()
        for row in rows.filter(frame=name).unique("number", maintain_order=True).iter_rows(named=True):
            label = frames[name].labels[row["number"]]
            axes.add_patch(frame_box(label.box, GREEN))
            if row["found_box"]:
                axes.add_patch(frame_box(row["found_box"], ORANGE))
                text = f"{row['found_distance_m']:.1f} ({label.distance_m:.1f})"
                left, top, *_ = row["found_box"]
                axes.text(left, top, text, va="bottom", size=7, bbox={"color": "white", "pad": 0.5})
    return figure


def draw(rows: pl.DataFrame, frames: Mapping[str, Frame], history: History) -> dict[str, Figure]:
    figures = {"places": _places(rows), "frames": _frames(rows, frames)} if is_placed(rows) else {}
    if history:
        figures["training"] = by_epoch(history, {"Loss": {"train/loss": "training", "val/loss": "validation"}})
    return figures
