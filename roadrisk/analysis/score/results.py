"""A predictions table's metrics and report, where its data and its model are not at hand."""

from typing import Any

import polars as pl
from matplotlib.figure import Figure

from roadrisk.experiments.run_folder import RunFolder
from roadrisk.metrics import anticipation_results, severity
from roadrisk.reports import anticipation_figures, anticipation_view, page, plotting, severity_figures, severity_view
from roadrisk.reports.tables import View


def _measure(table: pl.DataFrame) -> tuple[dict[str, Any], View, dict[str, Figure]]:
    if "risk" in table.columns:
        metrics = anticipation_results.score_table(table)
        figures = anticipation_figures.draw(table.filter(split=metrics["split"]), [], [], {})
        return metrics, anticipation_view.view(metrics), figures
    metrics = severity.score_table(table)
    return metrics, severity_view.view(metrics), severity_figures.draw(table.filter(split=metrics["split"]), [], None)


def write_results(table: pl.DataFrame, about: dict[str, Any], folder: RunFolder) -> tuple[dict[str, Any], View]:
    """`about` is their provenance."""
    with plotting.style():
        metrics, view, figures = _measure(table)
        pictures = plotting.as_png(figures, about)
    html = page.render(view.template, pictures, about=about, view=view)
    folder.write_all(
        {"predictions.parquet": table, "metrics.json": metrics | {"provenance": about}, "report.html": html}
    )
    return metrics, view
