"""The ranking, tables and pictures of attributions. The input has a row per record and variable."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from roadrisk.reports.plotting import GREY, WIDTH, short

PLOTTED, LISTED, FEWEST_RECORDS, BANDS = 12, 16, 3, 5


def rank(table: pl.DataFrame, classes: Sequence[str]) -> pl.DataFrame:
    """Variables by their mean absolute attribution, averaged over the classes."""
    means = table.group_by("variable", "title", maintain_order=True).agg(
        pl.col(f"shap_{c}").abs().mean() for c in classes
    )
    ranked = means.with_columns(importance=pl.mean_horizontal(f"shap_{c}" for c in classes))
    return ranked.sort("importance", descending=True, maintain_order=True)


def _banded(table: pl.DataFrame) -> pl.DataFrame:
    """A number with many values is shown in bands of about equally many records: 17 to 24."""
    value = pl.col("value")
    number = pl.when(~pl.col("is_category")).then(value.cast(pl.Float64, strict=False))
    band = ((number.rank("min") - 1) * BANDS // number.count()).over("variable")
    table = table.with_columns(number=number, band=pl.when(number.n_unique().over("variable") > 2 * BANDS).then(band))
    low, high = (
        end.round_sig_figs(5).cast(pl.String).str.strip_suffix(".0").over("variable", "band")
        for end in (pl.col("number").min(), pl.col("number").max())
    )
    span = pl.when(low == high).then(low).otherwise(low + " to " + high)
    return table.with_columns(value=pl.when(pl.col("band").is_null()).then(value).otherwise(span))


def effects(table: pl.DataFrame, worst: str) -> list[dict[str, Any]]:
    """The values that move the worst class's probability most, either way."""
    table = _banded(table)
    means = table.group_by("title", "value").agg(records=pl.len(), effect=pl.col(f"shap_{worst}").mean())
    common = means.filter(pl.col("records") >= FEWEST_RECORDS)
    return (
        common.sort(-pl.col("effect").abs(), "title", "value").head(LISTED).sort("effect", descending=True).to_dicts()
    )


def _summary(table: pl.DataFrame, ranking: pl.DataFrame, name: str, method: str) -> Figure:
    column, rng = f"shap_{name}", np.random.default_rng(0)
    top = ranking.sort(column).tail(PLOTTED)
    figure = Figure((WIDTH, 1 + 0.36 * max(len(top), 6)))
    axes, ends = figure.subplots(), []
    for height, variable in enumerate(top["variable"]):
        rows = table.filter(variable=variable).with_columns(
            height=height + rng.uniform(-0.28, 0.28, len(table) // len(ranking))
        )
        known, gaps = rows.drop_nulls("place").sort("place", "value"), rows.filter(pl.col("place").is_null())
        ranks = known["place"].rank("dense").to_numpy() - 1.0
        colours = ranks / ranks.max() if ranks.any() else np.ones(len(ranks))
        axes.scatter(gaps[column], gaps["height"], 9, "black", marker="x", linewidths=0.5)
        dots = axes.scatter(known[column], known["height"], 9, colours, cmap="coolwarm", vmin=0, vmax=1)
        ends.append(" → ".join(dict.fromkeys(short(v, 24) for v in [*known["value"][:1], *known["value"][-1:]])))
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
    axes.set_yticks(range(len(top)), [short(title) for title in top["title"]])
    axes.secondary_yaxis("right").set_yticks(range(len(top)), ends)
    axes.set(title=f"{short(name)}: {method}", xlabel=f"change in the probability of {short(name)}")
    bar = figure.colorbar(dots, ticks=[0, 1], aspect=40, label="value, from the first named to the last; x: missing")
    bar.set_ticklabels(["", ""])
    return figure


def draw(table: pl.DataFrame, ranking: pl.DataFrame, classes: Sequence[str], method: str) -> dict[str, Figure]:
    return {name: _summary(table, ranking, name, method) for name in reversed(classes)}


def describe(about: Mapping[str, Any], ranking: pl.DataFrame) -> str:
    lines = [f"{about['method']} of {about['rows']} records against {about['background']}; mean change in probability:"]
    lines += [
        f"{i:3}. {short(row['title']):34}{row['importance']:.4f}"
        for i, row in enumerate(ranking.head(10).to_dicts(), 1)
    ]
    lines.append(f"Attributions add up to each record's change in output within {about['largest_miss']:.2%}.")
    return "\n".join([*lines, *about["notes"]])
