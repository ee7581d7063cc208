"""`roadrisk train` for tables: fit each fold, test its best checkpoint, and report."""

from pathlib import Path

import polars as pl

from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.partition import check_classes, split_rows
from roadrisk.datamodules.tabular.screening import screen, strongest
from roadrisk.datamodules.tabular.source import TableSource
from roadrisk.datamodules.tabular.summary import describe, summarise
from roadrisk.experiments.config import Config
from roadrisk.experiments.fitting import read_start
from roadrisk.experiments.hardware import divide_batch, make_trainer
from roadrisk.experiments.outcome import begin
from roadrisk.experiments.severity.learning import Learner
from roadrisk.experiments.severity.scoring import check_fits, fitted_on, publish, remember, score
from roadrisk.experiments.severity.sizes import size_curve
from roadrisk.experiments.tracking import Mode


def train(config: Config, source: TableSource, out: Path, wandb: Mode, *, resume: bool = False) -> None:
    trainer = make_trainer(config.trainer)
    start = read_start(config.init) if config.init else None
    records = source.read_like(start["roadrisk"]["inputs"].get("schema", {})) if start else source.read()
    say(describe(summarise(records) | {"notes": []}))
    seen = records.rows["group"].filter(fitted_on(start["roadrisk"], source, records)) if start else None
    folds = split_rows(records, source, config.seed, config.folds, seen)
    for splits in folds:
        if seen is not None and splits["val"].is_empty():
            raise UserError(f"--init {config.init}: it has seen these crashes, so none is left to validate on.")
        check_classes(records, splits, ["train", "val"] if config.model["calibrate"] else ["train"])
    screenings, learners = [screen(splits["train"], records.variables) for splits in folds], []
    for splits, screening in zip(folds, screenings, strict=True):
        chosen = strongest(screening, source.select_by, source.select or len(records.variables))
        variables = [variable for variable in records.variables if variable.name in chosen]
        learners.append(Learner(config, source, records, splits, variables, start))
    module = learners[0].new_model()
    size, passes = divide_batch(source.batch_size, module.pass_rows, trainer)

    modules, findings = [], []
    notes = [*records.notes, *check_fits(module, source, records)]
    with begin(config, out, wandb, notes, resume=resume) as outcome, module.threads():
        for fold, (splits, learner) in enumerate(zip(folds, learners, strict=True), 1):
            say(f"{config.title(fold)}: {', '.join(f'{len(rows):,} {name}' for name, rows in splits.items())} rows.")
            module = module if fold == 1 else learner.new_model()
            remember(module.card, records, pl.concat([splits["train"], splits["val"]]))
            modules.append(learner.fit(outcome, fold, module, size, passes))
            score(outcome, fold, modules[-1], splits)
            findings.append(module.findings)
            if fold == 1 and module.size_curve:
                findings[0]["sizes"] = size_curve(learner, modules[0], module.settled, size, passes)
        publish(outcome, records, modules, screenings[0], findings)
