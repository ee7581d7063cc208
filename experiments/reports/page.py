"""report.html: one file, with no script and no link to anything outside it."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from experiments.reports import tables


def stamp(provenance: dict[str, Any]) -> str:
    """What must stay on a picture that is copied out of the report."""
    labels = {"simulated data": provenance["simulated"], "paper protocol": provenance["protocol"] == "paper"}
    return ", ".join(label for label, applies in labels.items() if applies)


def render(metrics: dict[str, Any], pictures: dict[str, bytes]) -> str:
    templates = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("report.html").render(
        about=metrics["provenance"],
        verdict=tables.verdict(metrics),
        scope=tables.scope(metrics),
        headline=tables.table(metrics, "Metric", tables.HEADLINE),
        horizons=tables.table(metrics, "Metric", tables.HORIZONS),
        gaze=tables.table(metrics, "Metric", tables.GAZE),
        paper=tables.table(metrics, "Metric", tables.PAPER | tables.OTHER_PAPERS, paper=True),
        pictures={name: base64.b64encode(png).decode() for name, png in pictures.items()},
    )
