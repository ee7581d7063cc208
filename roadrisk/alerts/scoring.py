"""Scoring frames with a fine-tuned language model and its detector, and writing what comes of it."""

from collections.abc import Mapping, Sequence

import polars as pl

from roadrisk.alerts import report
from roadrisk.alerts.callback import AlertCallback
from roadrisk.alerts.data.datamodule import ObjectDataModule
from roadrisk.alerts.data.records import Frame, Frames
from roadrisk.alerts.data.source import ObjectSource
from roadrisk.alerts.data.summary import describe, summarise
from roadrisk.alerts.geo_vlm.module import GeoVlm
from roadrisk.alerts.metrics import score_table
from roadrisk.alerts.placing import FOUND, place
from roadrisk.alerts.road_users import Finder
from roadrisk.core.console import is_main_process, say
from roadrisk.experiments.config import Config
from roadrisk.experiments.hardware import make_trainer
from roadrisk.experiments.outcome import Outcome
from roadrisk.reports import plotting


def read(source: ObjectSource) -> Frames:
    data = source.read()
    say(describe(summarise(data) | {"notes": []}))
    if data.skipped:
        data.notes.append(f"{len(data.skipped)} bad frames are left out: {', '.join(data.skipped)}.")
    return data


def load_finder(config: Config, source: ObjectSource, module: GeoVlm) -> Finder | None:
    device = make_trainer(config.trainer).strategy.root_device
    return Finder(module.placing, device, "--model") if source.PHOTOGRAPHS else None


def score(outcome: Outcome, fold: int, module: GeoVlm, splits: Mapping[str, Sequence[Frame]]) -> None:
    say("Wording alerts with the stock model and the fine-tuned one.")
    collector = AlertCallback()
    outcome.test(module, ObjectDataModule(splits), [collector])
    assert collector.table is not None
    outcome.tables.append(collector.table.with_columns(fold=pl.lit(fold, pl.Int32)))


def publish(outcome: Outcome, data: Frames, finder: Finder | None) -> None:
    """An object that several folds' models worded has a row for each."""
    if not is_main_process():
        return
    table = pl.concat(outcome.tables).sort(*AlertCallback.KEY, "fold")
    frames = {frame.name: frame for frame in data.frames}
    if finder:
        placed, key = place(finder, [frames[name] for name in table["frame"].unique().sort()]), ["frame", "number"]
        table = table.join(placed.select(*key, *FOUND), on=key, maintain_order="left")
    metrics = score_table(table) | {"provenance": outcome.provenance()}
    rows = table.filter(split=metrics["split"])
    with plotting.style():
        pictures = plotting.as_png(report.draw(rows, frames, outcome.history), metrics["provenance"])
    outcome.publish(table, metrics, report.view(metrics, rows), pictures)
