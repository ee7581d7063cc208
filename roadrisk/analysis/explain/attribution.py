"""`roadrisk explain`: how much each variable moves each record's probabilities."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
import torch

from roadrisk.analysis.explain import report
from roadrisk.analysis.explain.shapley import DeepShap, PermutationShap
from roadrisk.core.console import say, with_progress
from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.preprocessing import MISSING, Preprocessing
from roadrisk.datamodules.tabular.source import TableSource
from roadrisk.experiments.config import Config
from roadrisk.experiments.outcome import identity, labels
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.lightning_modules import checkpoints
from roadrisk.lightning_modules.devices import default_device
from roadrisk.lightning_modules.severity.base import SeverityModule
from roadrisk.reports import page, plotting

CANDIDATES = 32

Method = Literal["auto", "deep", "permutation"]
NAMES = {"deep": "DeepSHAP", "permutation": "permutation SHAP"}
TOLERANCE, MOST_LEFT_OUT = 0.02, 0.1
ROUNDING = 1e-4  # Of a probability. A smaller change is float32's noise.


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


@dataclass
class Attributions:
    values: np.ndarray  # (rows, variables, classes)
    probabilities: np.ndarray  # (rows, classes)
    base: np.ndarray  # (classes,): the background's mean

    @property
    def miss(self) -> float:
        """How far the worst row's attributions are from adding up, as a share of its change in output."""
        change = self.probabilities - self.base
        error = np.abs(self.values.sum(axis=1) - change).sum(axis=1)
        return float((error / np.maximum(np.abs(change).sum(axis=1), ROUNDING)).max())


def _deep(module: SeverityModule, background: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    # Large images take the background in parts, which bounds each backward pass but not the records.
    parts = torch.tensor(background, device=module.device).split(max(1, module.pass_rows // 4))
    explainers = [(DeepShap(module, part), len(part) / len(background)) for part in parts]

    def explain(row: np.ndarray) -> np.ndarray:
        x = torch.tensor(row, device=module.device)
        return torch.stack([explainer(x) * share for explainer, share in explainers]).sum(dim=0).cpu().numpy()

    return explain


def attribute(module: SeverityModule, x: np.ndarray, background: np.ndarray, method: str, seed: int) -> Attributions:
    explain = _deep(module, background) if method == "deep" else PermutationShap(module.score, background, seed)
    with module.threads():
        values = np.stack(list(with_progress(map(explain, x), len(x), NAMES[method])))
    return Attributions(values, module.score(x), module.score(background).mean(axis=0))


def explain(
    run: RunFolder,
    config: Config,
    source: TableSource,
    out: Path,
    method: Method,
    rows: int,
    background: int,
    seed: int,
) -> None:
    """Explain crashes that the model has not seen, against a background of those that it was fitted on."""
    module = checkpoints.load(run.best_checkpoints()[0]).requires_grad_(False)
    module.to(default_device())
    if method == "deep" and not module.deep_shap:
        raise UserError("--method deep: there are no DeepSHAP rules for this model. Use --method permutation.")
    chosen = method if method != "auto" else "deep" if module.deep_shap else "permutation"
    records = source.read_like(module.inputs.schema)
    notes = [*records.notes, *module.inputs.check(source, records), *labels(config, run)]
    notes += ["Of the first fold's model."] if config.folds > 1 else []
    seen = module.inputs.fitted_on(module.seen, source, records)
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
        raise UserError(
            f"{NAMES[chosen]} misses the change in this model's output by {miss:.0%}. Use --method permutation."
        )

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
    about = identity(config) | {
        "method": NAMES[chosen],
        "rows": len(x),
        "background": len(x0),
        "seed": seed,
        "largest_miss": miss,
        "notes": notes,
    }
    about["base"] = dict(zip(inputs.classes, found.base.tolist(), strict=True))
    ranking = report.rank(table, inputs.classes)
    with plotting.style():
        pictures = plotting.as_png(report.draw(table, ranking, inputs.classes, NAMES[chosen]), about)

    folder = RunFolder(out)
    with folder.claimed(config):
        outputs = {f"p_{name}": found.probabilities[:, k] for k, name in enumerate(inputs.classes)}
        folder.write(
            "shap_values.csv",
            table.drop("place", "is_category").join(explained.select("id", **outputs), "id", maintain_order="left"),
        )
        folder.write("explanation.json", about | {"ranking": ranking.to_dicts()})
        effects = report.effects(table, inputs.classes[-1])
        folder.write(
            "report.html",
            page.render(
                "analysis/explain/report.html", pictures, about=about, ranking=ranking.to_dicts(), effects=effects
            ),
        )
    print(report.describe(about, ranking))
    say(f"Report: {out / 'report.html'}")
