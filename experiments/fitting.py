"""Fitting one model, whatever its job."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lightning as L
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from roadrisk.callbacks.collector import Collector
from roadrisk.callbacks.history import History
from roadrisk.callbacks.progress import BEST, LAST, Progress
from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.datamodules.source import Source
from roadrisk.experiments.config import Config
from roadrisk.experiments.hardware import make_trainer
from roadrisk.experiments.outcome import Outcome
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.lightning_modules import checkpoints
from roadrisk.lightning_modules.base import Module


def read_start(init: str) -> dict[str, Any]:
    """The checkpoint that `--init` names: a run's best one, or a file."""
    paths = [Path(init)] if Path(init).is_file() else RunFolder(Path(init)).best_checkpoints()
    if len(paths) > 1:
        raise UserError(f"--init {init}: has a model per fold. Name one, such as {paths[0]}.")
    return checkpoints.read(paths[0])


def check_inputs(source: Source, inputs: Any) -> None:
    """Trained weights need their input made as it was."""
    for name, trained in inputs.options.items():
        if getattr(source, name) != trained:
            raise UserError(f"--data.{name} {getattr(source, name)}: this model was trained with {trained}.")


def new_model(config: Config, inputs: Any, start: dict[str, Any] | None) -> Any:
    L.seed_everything(config.seed, verbose=False)
    return checkpoints.build(config.architecture, config.model, inputs, start)


@contextmanager
def trainer_options() -> Iterator[None]:
    """Some of the user's limits turn out wrong only once the batches are counted."""
    try:
        yield
    except (MisconfigurationException, ValueError) as error:
        if not any(option in str(error) for option in ("limit_", "val_check_interval")):
            raise
        raise UserError(f"--trainer options: {error}") from error


def descend(
    config: Config, module: Module, data: L.LightningDataModule, callbacks: list[L.Callback], passes: int
) -> L.Trainer:
    """Train by gradient descent, until validation stalls."""
    stop = EarlyStopping(
        module.monitor, patience=module.patience, mode=module.monitor_mode, check_on_train_epoch_end=False
    )
    trainer = make_trainer(
        config.trainer,
        [*callbacks, stop],
        half_on_cpu=module.HALF_ON_CPU,
        accumulate_grad_batches=passes,
        enable_checkpointing=any(isinstance(callback, Progress) for callback in callbacks),
    )
    L.seed_everything(config.seed, verbose=False)  # Loading a pretrained model draws numbers, but only the first time.
    with trainer_options():
        trainer.fit(module, datamodule=data)
    return trainer


def go_on(outcome: Outcome, fold: int, module: Module) -> tuple[Path, History, dict[str, Any] | None]:
    """A fold's folder and history, and its last checkpoint if the run was stopped after writing one."""
    folder, history = outcome.folder.checkpoint_folder(fold, outcome.config.folds), History(outcome.log_epoch, fold)
    if not (outcome.resumed and (folder / LAST).exists()):
        return folder, history, None
    last = checkpoints.read(folder / LAST)
    if any(last["roadrisk"][key] != module.card[key] for key in ("seen", "inputs", "options")):
        raise UserError(
            f"--resume {outcome.folder.path}: its data or its config.yaml has changed since it was stopped, so the "
            "splits or the model would differ. Put them back, or start a new run."
        )
    for row in last["progress"]["history"]:
        history.add(row)
    say("Its training had finished." if last["progress"]["done"] else f"Going on after epoch {last['epoch']}.")
    return folder, history, last


def fit(
    outcome: Outcome, fold: int, module: Module, data: L.LightningDataModule, collector: Collector, passes: int
) -> Any:
    """Train, and give the best checkpoint's model as a later command would load it."""
    folder, history, last = go_on(outcome, fold, module)
    trainer = make_trainer(outcome.config.trainer, half_on_cpu=module.HALF_ON_CPU)
    outcome.facts |= {"precision": trainer.precision}
    if last and last["progress"]["done"] and (folder / BEST).exists():
        return checkpoints.load(folder / BEST)
    if last:
        module.load_state_dict(last["state_dict"])
    progress = Progress(folder, history, last)
    trainer = descend(outcome.config, module, data, [collector, history, progress], passes)
    if progress.best is None:  # Stopped by a limit on steps or time, before the first validation.
        trainer.validate(module, datamodule=data, verbose=False)
    return checkpoints.load(progress.folder / BEST)
