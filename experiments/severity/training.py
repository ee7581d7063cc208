"""`roadrisk train` for tables: fit each fold, test its best checkpoint, and report."""

from pathlib import Path
from typing import Any

import polars as pl

from callbacks.severity import SeverityCallback
from datamodules.console import say
from datamodules.errors import UserError
from datamodules.tabular.datamodule import TableDataModule
from datamodules.tabular.partition import check_classes, split_rows
from datamodules.tabular.preprocessing import Preprocessing
from datamodules.tabular.records import Records
from datamodules.tabular.screening import screen, strongest
from datamodules.tabular.source import TableSource
from datamodules.tabular.summary import describe, summarise
from experiments.config import Config
from experiments.fitting import fit, new_model, read_start
from experiments.hardware import divide_batch, make_trainer
from experiments.outcome import begin
from experiments.severity.scoring import check_fits, publish, remember, score, seen_groups
from experiments.tracking import Mode
from lightning_modules.severity.base import SeverityModule, TableSpec


def _model(
    config: Config,
    source: TableSource,
    records: Records,
    train: pl.DataFrame,
    screening: pl.DataFrame,
    start: dict[str, Any] | None,
) -> SeverityModule:
    """Selection and scaling see the training rows alone. A starting run brings its own."""
    if start:
        return new_model(config, TableSpec.from_plain(start["roadrisk"]["inputs"]), start)
    chosen = strongest(screening, source.select_by, source.select or len(records.variables))
    preprocessing = Preprocessing.fit(train, [v for v in records.variables if v.name in chosen], source.scaling)
    options = {name: getattr(source, name) for name in ("scaling", "select", "select_by")}
    return new_model(config, TableSpec(list(records.classes), preprocessing, options), None)


def train(config: Config, source: TableSource, out: Path, wandb: Mode) -> None:
    trainer = make_trainer(config.trainer)
    start = read_start(config.init) if config.init else None
    records = source.read()
    say(describe(summarise(records) | {"notes": []}))
    seen = seen_groups(start["roadrisk"], records) if start else None
    folds = split_rows(records, source, config.seed, config.folds, seen)
    for splits in folds:
        if seen is not None and splits["val"].is_empty():
            raise UserError(f"--init {config.init}: it has seen these crashes, so none is left to validate on.")
        check_classes(records, splits, ["train", "val"] if config.model["calibrate"] else ["train"])
    screenings = [screen(splits["train"], records.variables) for splits in folds]
    module = _model(config, source, records, folds[0]["train"], screenings[0], start)
    size, passes = divide_batch(source.batch_size, module.pass_rows, trainer)

    modules = []
    with begin(config, out, wandb, [*records.notes, *check_fits(module, source, records)]) as outcome:
        for fold, splits in enumerate(folds, 1):
            say(f"{config.title(fold)}: {', '.join(f'{len(rows):,} {name}' for name, rows in splits.items())} rows.")
            if fold > 1:
                module = _model(config, source, records, splits["train"], screenings[fold - 1], start)
            remember(module.card, records, pl.concat([splits["train"], splits["val"]]))
            preprocessing, label = module.inputs.preprocessing, splits["train"]["label"].to_numpy().astype(int)
            training = module.training_rows(preprocessing.apply(splits["train"]), label, config.seed)
            data = TableDataModule(splits, preprocessing, size, training, config.seed)
            modules.append(fit(outcome, fold, module, data, SeverityCallback(), passes))
            score(outcome, fold, modules[-1], splits)
        publish(outcome, records, modules, screenings[0])
