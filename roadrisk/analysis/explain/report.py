"""`roadrisk explain`: attributions for a sample of records, with their ranking, tables and pictures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from roadrisk.analysis.explain.shapley import NAMES, attribute
from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.preprocessing import MISSING, Preprocessing
from roadrisk.datamodules.tabular.source import TableSource
from roadrisk.experiments.config import Config
from roadrisk.experiments.outcome import identity, labels
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.lightning_modules import checkpoints
from roadrisk.lightning_modules.devices import default_device
from roadrisk.reports import page, plotting
from roadrisk.reports.plotting import GREY, WIDTH, short

PLOTTED, LISTED, FEWEST_RECORDS, BANDS = 12, 16, 3, 5

CANDIDATES = 32

Method = Literal["auto", "deep", "permutation"]
TOLERANCE, MOST_LEFT_OUT = 0.02, 0.1


def rank(table: pl.DataFrame, classes: Sequence[str]) -> pl.DataFrame:
    """From a row per record and variable: the variables by their mean absolute attribution, over all classes."""
    shares = [f"shap_{name}" for name in classes]
    means = table.group_by("variable", "title", maintain_order=True).agg(pl.col(c).abs().mean() for c in shares)
    ranked = means.with_columns(importance=pl.mean_horizontal(shares))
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
    largest = common.sort(-pl.col("effect").abs(), "title", "value").head(LISTED)
    return largest.sort("effect", descending=True).to_dicts()


def _summary(table: pl.DataFrame, ranking: pl.DataFrame, name: str, method: str) -> Figure:
    column, rng = f"shap_{name}", np.random.default_rng(0)
    top = ranking.sort(column).tail(PLOTTED)
    figure = Figure((WIDTH, 1 + 0.36 * max(len(top), 6)))
    axes, ends = figure.subplots(), []
    for height, variable in enumerate(top["variable"]):
        rows = table.filter(variable=variable)
        rows = rows.with_columns(height=height + rng.uniform(-0.28, 0.28, len(rows)))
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
    for place, (title, importance) in enumerate(ranking["title", "importance"].head(10).iter_rows(), 1):
        lines.append(f"{place:3}. {short(title):34}{importance:.4f}")
    lines.append(f"Attributions add up to each record's change in output within {about['largest_miss']:.2%}.")
    return "\n".join([*lines, *about["notes"]])


def representative(rows: pl.DataFrame, preprocessing: Preprocessing, count: int, seed: int) -> pl.DataFrame:
    """`count` rows, each the one of a few drawn that brings the variables' means and spreads nearest to the table's."""
    if count >= len(rows):
        return rows.sort("id")
    x = preprocessing.apply(rows)
    moments = np.hstack([x, (x - x.mean(axis=0)) ** 2])
    moments = (moments - moments.mean(axis=0)) / np.maximum(moments.std(axis=0), 1e-6)
    rng, order, excess = np.random.default_rng(seed), np.arange(len(rows)), np.zeros(moments.shape[1])
    for taken in range(count):  # `order` has the chosen rows first.
        drawn = rng.integers(taken, len(rows), CANDIDATES)
        # By the product alone, and not the distance, so that unusual rows are as welcome as usual ones.
        best = drawn[np.argmin(moments[order[drawn]] @ excess)]
        order[[taken, best]] = order[[best, taken]]
        excess += moments[order[taken]]
    return rows[order[:count]].sort("id")


def explain(
    run: RunFolder, config: Config, data: TableSource, out: Path, method: Method, rows: int, background: int, seed: int
) -> None:
    """Explain crashes that the model has not seen, against a background of those that it was fitted on."""
    module = checkpoints.load(run.best_checkpoints()[0]).requires_grad_(False)
    module.to(default_device())
    if method == "deep" and not module.deep_shap:
        raise UserError("--method deep: there are no DeepSHAP rules for this model. Use --method permutation.")
    chosen = method if method != "auto" else "deep" if module.deep_shap else "permutation"
    records = data.read_like(module.inputs.schema)
    notes = [*records.notes, *module.inputs.check(data, records), *labels(config, run)]
    notes += ["Of the first fold's model."] if config.folds > 1 else []
    seen = module.inputs.fitted_on(module.seen, data, records)
    inputs = module.inputs
    marks = np.array([column.unknown_mark for column in inputs.preprocessing.columns], np.float32)
    averaged = (inputs.preprocessing.apply(records.rows) == marks).any(axis=1)  # DeepSHAP has no rule for that mean.
    chosen = "permutation" if averaged.mean() > MOST_LEFT_OUT else chosen
    usable = pl.Series(~averaged | (chosen != "deep"))
    notes += [] if usable.all() else [f"{averaged.sum():,} records with an unknown category are left out."]
    new, known = records.rows.filter(~seen & usable), records.rows.filter(seen & usable)
    if new.is_empty():
        notes.append("The model was fitted on all of these records, so also on those explained.")
    if known.is_empty():
        notes.append("The background is drawn from this data, which is not what the model was fitted on.")
    filled = inputs.preprocessing.filled()
    explained = representative(new if len(new) else known, filled, rows, seed)
    reference = representative(known if len(known) else new, filled, background, seed + 1)
    x, x0 = inputs.preprocessing.apply(explained), inputs.preprocessing.apply(reference)
    found = attribute(module, x, x0, chosen, seed)
    if not (miss := found.miss) <= TOLERANCE:
        problem = f"{NAMES[chosen]} misses the change in this model's output by {miss:.0%}"
        raise UserError(f"{problem}. Use --method permutation.")

    parts, scaled = [], filled.apply(explained)
    for i, column in enumerate(inputs.preprocessing.columns):
        cells = explained[column.name]
        value = cells.cast(pl.String).fill_null(MISSING)
        value = value if column.is_category else value.str.strip_suffix(".0")
        part = explained.select("id", variable=pl.lit(column.name), title=pl.lit(column.title), value=value)
        shares = {f"shap_{name}": found.values[:, i, k].astype(float) for k, name in enumerate(inputs.classes)}
        place = value.cast(pl.Float64, strict=False).fill_nan(None)
        if column.is_category and place.null_count() > cells.null_count():  # Words stand in the model's order.
            place = pl.Series(scaled[:, i], dtype=pl.Float64)
        placed = pl.when(cells.is_not_null() & ~column.unseen(cells)).then(place)
        parts.append(part.with_columns(place=placed, is_category=column.is_category, **shares))
    table = pl.concat(parts).sort("id", maintain_order=True)
    about = identity(config) | {"method": NAMES[chosen], "rows": len(x), "background": len(x0), "seed": seed}
    about |= {"largest_miss": miss, "notes": notes, "base": dict(zip(inputs.classes, found.base.tolist(), strict=True))}
    ranking = rank(table, inputs.classes)
    with plotting.style():
        pictures = plotting.as_png(draw(table, ranking, inputs.classes, NAMES[chosen]), about)

    outputs = explained.select("id", **{f"p_{c}": found.probabilities[:, k] for k, c in enumerate(inputs.classes)})
    values = table.drop("place", "is_category").join(outputs, "id", maintain_order="left")
    ranked, largest = ranking.to_dicts(), effects(table, inputs.classes[-1])
    html = page.render("analysis/explain/report.html", pictures, about=about, ranking=ranked, effects=largest)
    folder, summary = RunFolder(out), about | {"ranking": ranked}
    with folder.claimed(config):
        folder.write_all({"shap_values.csv": values, "explanation.json": summary, "report.html": html})
    print(describe(about, ranking))
    say(f"Report: {out / 'report.html'}")
