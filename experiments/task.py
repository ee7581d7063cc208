"""The part of a run that depends on its job."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import lightning as L
import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules import find_datamodule
from roadrisk.experiments.config import Config
from roadrisk.experiments.hardware import devices_of
from roadrisk.experiments.outcome import Outcome
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.lightning_modules import checkpoints, find_model

TASKS = {
    "anticipation": "roadrisk.experiments.anticipation:AnticipationTask",
    "severity": "roadrisk.experiments.severity:SeverityTask",
    "geo_context": "roadrisk.alerts.task:GeoContextTask",
}


def read_start(init: str) -> dict[str, Any]:
    """The checkpoint that `--init` names: a run's best one, or a file."""
    paths = [Path(init)] if Path(init).is_file() else RunFolder(Path(init)).best_checkpoints()
    if len(paths) > 1:
        raise UserError(f"--init {init}: has a model per fold. Name one, such as {paths[0]}.")
    return checkpoints.read(paths[0])


def task_of(config: Config) -> "Task":
    return resolve_name(TASKS[find_model(config.architecture).task])(config)


class Task:
    """It makes a run's DataModules and models from its options, and its report from their scores."""

    MODEL_FIRST = False  # Whether the model is made before the data is read, so that a mistake in it costs no time.

    def __init__(self, config: Config) -> None:
        self.config, self.model_class = config, find_model(config.architecture)
        self.devices = devices_of(config.trainer)
        self.data = find_datamodule(config.dataset)(**config.data, seed=config.seed)

    def new_model(self, data: Any, inputs: Any = None) -> Any:
        config = self.config
        if config.init:
            return self.model_class.from_checkpoint(read_start(config.init), **config.model)
        inputs = inputs or self.model_class.inputs_of(data, config.model)
        L.seed_everything(config.seed, verbose=False)
        model = self.model_class(inputs=inputs, **config.model)
        model.build_for(data)
        return model

    def folds(self, inputs: Any = None) -> tuple[Any, list[Any]]:
        """The first fold's model, and each fold's DataModule. A stopped run's `inputs` say how its data was read."""
        model = self.new_model(self.data, inputs) if inputs or self.config.init or self.MODEL_FIRST else None
        self.data.serve(model)
        folds = self.data.folds(self.config.folds, fixed=True)
        return model or self.new_model(folds[0]), folds

    def check(self, model: Any, data: Any) -> None:
        """Refuse what would otherwise fail after the run has begun."""

    def notes(self) -> list[str]:
        return list(self.data.notes)

    def begin(self, outcome: Outcome, folds: list[Any]) -> None:
        """Write what is known before training."""

    def callbacks(self) -> list[L.Callback]:
        return []

    def scored(self, outcome: Outcome, model: Any, data: Any) -> pl.DataFrame:
        """A fold's rows of the predictions table, once its model has been tested."""
        return model.predictions()

    def publish(self, outcome: Outcome) -> None:
        raise NotImplementedError
