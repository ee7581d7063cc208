"""The fold loop of `roadrisk train` and `roadrisk test`: fit each fold's model, test it, and report."""

from collections.abc import Iterable
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import lightning as L
import polars as pl

from roadrisk.callbacks.history import History
from roadrisk.callbacks.run_checkpoints import RunCheckpoints
from roadrisk.core.console import is_main_process, say
from roadrisk.core.errors import UserError
from roadrisk.experiments.config import Config
from roadrisk.experiments.hardware import make_trainer, trainer_mistakes
from roadrisk.experiments.outcome import Outcome, begin
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.experiments.task import Task, task_of
from roadrisk.experiments.tracking import Mode
from roadrisk.lightning_modules import checkpoints
from roadrisk.lightning_modules.checkpoints import BEST, LAST
from roadrisk.lightning_modules.stored import seen_in


def train(config: Config, out: Path, wandb: Mode, *, resume: bool = False) -> None:
    """All that can be refused is checked before the run's folder is made."""
    task = task_of(config)
    lasts = (RunFolder(out).checkpoint_folder(number + 1, config.folds) / LAST for number in range(config.folds))
    stored = [checkpoints.read(last)["roadrisk"] for last in lasts if resume and last.exists()]
    inputs = [task.model_class.Inputs.from_plain(fold["inputs"]) for fold in stored] or [None]
    first, folds = task.folds(inputs[0])
    task.check(first, folds[0])
    for fold, data in zip(stored, folds, strict=False):
        if not (data.seen.same_fit(seen_in(fold)) and fold["options"].items() <= config.model.items()):
            raise UserError(
                f"--resume {out}: its data, its labels or its config.yaml has changed since it was stopped, so the "
                "splits or the model would differ. Put them back, or start a new run."
            )
    models = chain([first], map(task.new_model, folds[1:], chain(inputs[1:], repeat(None))))
    with begin(config, out, wandb, task.notes(), resume=resume) as outcome:
        task.begin(outcome, folds)
        run_folds(task, outcome, zip(models, folds, strict=True))


def evaluate(run: RunFolder, config: Config, out: Path, wandb: Mode, *, all_splits: bool = False) -> None:
    """Each fold's model scores what it has not seen.

    On the run's own data that gives its out-of-fold scores, and on other data the mean of all folds.
    """
    task, models = task_of(config), [checkpoints.load(path) for path in run.best_checkpoints()]
    task.data.all_splits = all_splits
    task.data.serve(models[0])
    folds = task.data.unseen_by(models)
    task.check(models[0], folds[0])
    with begin(config, out, wandb, task.notes(), run) as outcome:
        run_folds(task, outcome, zip(models, folds, strict=True))


def run_folds(task: Task, outcome: Outcome, folds: Iterable[tuple[Any, Any]]) -> None:
    """A DataModule with a training split trains its model first."""
    config = outcome.config
    for number, (model, data) in enumerate(folds, 1):
        if not (sizes := [f"{len(part):,} {name}" for name, part in data.splits.items() if len(part)]):
            continue
        say(f"{config.title(number)}: {', '.join(sizes)} {data.UNIT}.")
        if "train" in data.splits:
            trainer = _fit(task, outcome, number, model, data)
        else:
            trainer = make_trainer(config.trainer, task.callbacks(), outcome.folder.path)
        trainer.test(model, datamodule=data, verbose=False)
        outcome.record_hardware(trainer)
        outcome.tables.append(task.scored(outcome, model, data).with_columns(fold=pl.lit(number, pl.Int32)))
    if is_main_process():
        task.publish(outcome)


def _fit(task: Task, outcome: Outcome, number: int, model: Any, data: Any) -> L.Trainer:
    config, folder = outcome.config, outcome.folder.checkpoint_folder(number, outcome.config.folds)
    history, saver = History(outcome.log_epoch, number), RunCheckpoints(folder)
    callbacks = [*task.callbacks(), *[history] * model.DESCENDS, saver]
    trainer = make_trainer(config.trainer, callbacks, outcome.folder.path, half_on_cpu=model.HALF_ON_CPU)
    if model.DESCENDS:
        outcome.facts["precision"] = trainer.precision
    last = folder / LAST if outcome.resumed and (folder / LAST).exists() else None
    if last and model.STAGED and (stored := checkpoints.read(last))["roadrisk"]["fitted"]["finished"]:
        say("Its training had finished.")
        model.load_state_dict(model.state_in(stored))
        history.load_state_dict(stored["callbacks"].get(history.state_key, {"rows": []}))
        return trainer
    with trainer_mistakes():
        trainer.fit(model, datamodule=data, ckpt_path=last, weights_only=True)
    folder = trainer.strategy.broadcast(folder)
    trainer.save_checkpoint(folder / BEST, weights_only=True)
    if model.STAGED:  # Its last stage came after the last epoch.
        trainer.save_checkpoint(folder / LAST, weights_only=False)
    return trainer
