"""Scoring splits with a trained severity model, and writing what comes of it."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from roadrisk.callbacks.severity import SeverityCallback, predictions
from roadrisk.core.console import is_main_process
from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.datamodule import TableDataModule
from roadrisk.datamodules.tabular.records import Records
from roadrisk.datamodules.tabular.source import TableSource
from roadrisk.experiments.fitting import check_inputs
from roadrisk.experiments.outcome import Outcome
from roadrisk.experiments.tracking import Media
from roadrisk.lightning_modules.severity.base import SeverityModule
from roadrisk.lightning_modules.severity.trees import Trees
from roadrisk.metrics.calibration import apply_rule
from roadrisk.metrics.severity import Rows, score_table
from roadrisk.reports import plotting, severity_figures, severity_fitting, severity_view

SCORING_ROWS = 512


def remember(card: dict[str, Any], records: Records, rows: pl.DataFrame) -> None:
    """Note the crashes that a model is fitted on. One string, since a million of them would load slowly."""
    card["seen"].append([records.namespace, "\n".join(rows["group"].unique().sort())])


def _seen_groups(card: Mapping[str, Any], records: Records) -> pl.Series:
    names = [name for namespace, text in card["seen"] if namespace == records.namespace for name in text.split("\n")]
    return pl.Series(names, dtype=pl.String)


def fitted_on(card: Mapping[str, Any], source: TableSource, records: Records) -> pl.Series:
    """Which rows the model of that card was trained or validated on."""
    seen = _seen_groups(card, records)
    # A model that went on from another keeps the first one's schema, and knows its later crashes by name alone.
    later = records.rows["group"].is_in(seen.implode()) & (len(card["seen"]) > 1)
    return source.fitted_on(records, card["inputs"].get("schema", {}), seen) | later


def check_fits(module: SeverityModule, source: TableSource, records: Records) -> list[str]:
    """Refuse data that the model cannot score, and give notes on what it has to guess."""
    check_inputs(source, module.inputs)
    if list(records.classes) != module.inputs.classes:
        raise UserError(f"The model's classes are {module.inputs.classes}, and this data's {list(records.classes)}.")
    module.inputs.preprocessing.apply(records.rows.head(1))
    used = [column.name for column in module.inputs.preprocessing.columns if len(column.values) > 1]
    notes = []
    if lacking := [name for name in records.lacking if name in used]:
        notes.append(f"This data lacks variables that the model uses: {', '.join(lacking)}.")
    if unseen := module.inputs.preprocessing.unseen(records.rows):
        counts = ", ".join(f"{name} in {count} rows" for name, count in unseen.items())
        notes.append(f"Categories that training never saw count as the commonest: {counts}.")
    return notes


def scoring_rows(module: SeverityModule) -> int:
    return min(SCORING_ROWS, module.pass_rows)


def score(outcome: Outcome, fold: int, module: SeverityModule, splits: Mapping[str, pl.DataFrame]) -> None:
    collector = SeverityCallback()
    data = TableDataModule(splits, module.inputs.preprocessing, scoring_rows(module))
    outcome.test(module, data, [collector])
    assert collector.table is not None
    outcome.tables.append(predictions(collector.table, module).with_columns(fold=pl.lit(fold, pl.Int32)))


def cost(module: SeverityModule, rows: pl.DataFrame) -> dict[str, float]:
    """Size, arithmetic and time of scoring on the CPU, in a batch. A tree's comparison counts as an operation."""
    x = torch.from_numpy(module.inputs.preprocessing.apply(rows.head(scoring_rows(module))))
    module = module.cpu().eval()
    # With gradients on and oneDNN off, attention and LSTMs run as the plain products that the counter knows.
    with (
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        sdpa_kernel(SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):
        module(x[:1])
    seconds = []
    with torch.no_grad():
        for _ in range(3):
            started = time.perf_counter()
            module(x)
            seconds.append(time.perf_counter() - started)
    found = Counter(parameters=sum(p.numel() for p in module.parameters()), flops_per_row=counter.get_total_flops())
    for trees in (part for part in module.modules() if isinstance(part, Trees)):
        with torch.no_grad(), trees.register_forward_pre_hook(lambda part, given: found.update(part.cost(*given))):
            module(x)
    return {**found, "ms_per_row": 1e3 * min(seconds) / len(x)}


def _media(table: pl.DataFrame) -> Media:
    curves = severity_figures.class_curves(rows := Rows(table))
    return Media(
        {"micro-averaged" if k is None else rows.classes[k]: plotting.roc_points(c) for k, c in curves.items()}
    )


def publish(
    outcome: Outcome,
    records: Records,
    modules: list[SeverityModule],
    screening: pl.DataFrame | None,
    findings: Sequence[Mapping[str, Any]] = (),
) -> None:
    """`findings` has what each fold's fitting found."""
    if not is_main_process():
        return
    table = outcome.pooled(SeverityCallback.KEY, ("group", "label", "predicted"))
    if table["fold"].has_nulls():  # The mean of several folds' probabilities gets the mean of their rules.
        classes, rule = modules[0].inputs.classes, np.mean([module.rule for module in modules], axis=0)
        named = pl.Series(classes).gather(apply_rule(table[[f"p_{name}" for name in classes]].to_numpy(), rule))
        table = table.with_columns(predicted=pl.when(pl.col("fold").is_null()).then(named).otherwise("predicted"))
    outcome.facts |= {"steps": dict(records.steps), "lacking": records.lacking}
    outcome.facts["inputs"] = [column.name for column in modules[0].inputs.preprocessing.columns]
    metrics = score_table(table) | {"cost": cost(modules[0], records.rows)}
    metrics |= {"screening": None if screening is None else screening.to_dicts(), "fitting": list(findings)}
    metrics["provenance"] = outcome.provenance()
    with plotting.style():
        figures = severity_figures.draw(table.filter(split=metrics["split"]), outcome.history, screening)
        pictures = plotting.as_png(figures | severity_fitting.draw(findings), metrics["provenance"])
    outcome.publish(
        table, metrics, severity_view.view(metrics), pictures, partial(_media, table.filter(split=metrics["split"]))
    )
