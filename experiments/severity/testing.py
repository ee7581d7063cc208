"""`roadrisk test` for tables: score a run's models on the crashes that they have not seen."""

from pathlib import Path

import polars as pl

from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.source import TableSource
from roadrisk.datamodules.tabular.summary import describe, summarise
from roadrisk.experiments.config import Config
from roadrisk.experiments.outcome import begin
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.experiments.severity.scoring import check_fits, fitted_on, publish, score
from roadrisk.experiments.tracking import Mode
from roadrisk.lightning_modules import checkpoints


def evaluate(run: RunFolder, config: Config, source: TableSource, out: Path, wandb: Mode) -> None:
    modules = [checkpoints.load(path) for path in run.best_checkpoints()]
    records = source.read_like(modules[0].inputs.schema)
    say(describe(summarise(records) | {"notes": []}))
    notes = [*records.notes, *check_fits(modules[0], source, records)]
    unseen = [records.rows.filter(~fitted_on(module.card, source, records)) for module in modules]
    if not (scored := pl.concat(unseen)["id"].n_unique()):
        raise UserError(f"{run.path} was trained or validated on all of these crashes. Give other data.")
    if known := len(records.rows) - scored:
        notes.append(f"{known} rows that the model was trained or validated on are left out.")
    with begin(config, out, wandb, notes, run) as outcome:
        for fold, (module, rows) in enumerate(zip(modules, unseen, strict=True), 1):
            if len(rows):
                score(outcome, fold, module, {"test": rows})
        publish(outcome, records, modules, None)
