"""From a fold's rows to a fitted severity model."""

import json
from dataclasses import dataclass, replace
from typing import Any

import lightning as L
import polars as pl

from roadrisk.callbacks.progress import BEST, LAST
from roadrisk.callbacks.severity import SeverityCallback
from roadrisk.callbacks.stages import KeepBest, Once
from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.datamodule import TableDataModule
from roadrisk.datamodules.tabular.preprocessing import Preprocessing
from roadrisk.datamodules.tabular.records import Records, Variable
from roadrisk.datamodules.tabular.source import TableSource
from roadrisk.experiments.config import Config
from roadrisk.experiments.fitting import descend, fit, go_on, new_model, trainer_options
from roadrisk.experiments.hardware import make_trainer
from roadrisk.experiments.outcome import Outcome
from roadrisk.experiments.severity.scoring import scoring_rows
from roadrisk.lightning_modules import checkpoints
from roadrisk.lightning_modules.severity.base import SeverityModule, TableSpec
from roadrisk.lightning_modules.severity.training_rows import Labelled, Lesson


@dataclass
class Learner:
    """What makes and fits the models of one fold."""

    config: Config
    source: TableSource
    records: Records
    splits: dict[str, pl.DataFrame]
    variables: list[Variable]
    start: dict[str, Any] | None

    @property
    def units(self) -> pl.Series:
        """What is split, for each training row."""
        return self.splits["train"]["id" if self.source.split == "row" else "group"]

    @property
    def scaled_on(self) -> pl.DataFrame:
        return self.records.rows if self.config.model["all_rows"] else self.splits["train"]

    def new_model(self) -> SeverityModule:
        """A starting run brings its own preprocessing."""
        config, source, model = self.config, self.source, checkpoints.find_model(self.config.architecture)
        assert issubclass(model, SeverityModule)
        if config.model["all_rows"] and config.protocol != "paper":
            raise UserError("--model.all_rows lets scaling and PCA see the test rows. It needs --protocol paper.")
        if config.model["all_rows"] and source.scaling != "range":
            raise UserError(
                f"--data.scaling {source.scaling} would see the test's classes. Add --model.all_rows false."
            )
        if self.start:
            if not model.DESCENDS:
                raise UserError(
                    f"--init: {config.architecture} has no weights to go on from. Train it on all the rows."
                )
            return new_model(config, TableSpec.from_plain(self.start["roadrisk"]["inputs"]), self.start)
        preprocessing = Preprocessing.fit(self.scaled_on, self.variables, source.scaling, model.TAKES_MISSING)
        options = {name: getattr(source, name) for name in ("scaling", "select", "select_by")}
        inputs = TableSpec(list(self.records.classes), preprocessing, options, self.records.schema)
        return new_model(config, inputs, None)

    def fit(self, outcome: Outcome, fold: int, module: SeverityModule, size: int, passes: int) -> SeverityModule:
        """Give the model as a later command would load it. `module` is left with its findings."""
        if not module.STAGED:
            return fit(outcome, fold, module, self._feed(module, size)[0], SeverityCallback(), passes)
        folder, history, last = go_on(outcome, fold, module)
        if last:
            module.findings, module.settled = json.loads(last["progress"]["found"])
            return checkpoints.load(folder / BEST)
        # Only the end of the last stage is a whole model, so a stopped fold starts again.
        trainer = self.in_stages(module, size, passes, [history])
        trainer.save_checkpoint((folder := trainer.strategy.broadcast(folder)) / BEST, weights_only=True)
        if trainer.is_global_zero:
            progress = {"done": True, "history": history.rows, "found": json.dumps([module.findings, module.settled])}
            checkpoints.write(folder / LAST, checkpoints.read(folder / BEST) | {"progress": progress})
        return checkpoints.load(folder / BEST)

    def in_stages(self, module: SeverityModule, size: int, passes: int, callbacks: list[L.Callback]) -> L.Trainer:
        """Prepare, descend, finish and calibrate. Writes no file."""
        data, lesson = self._feed(module, size)
        if module.DESCENDS:
            prepare = Once(lambda device: module.prepare(replace(lesson, device=device)))
            descend(self.config, module, data, [prepare, SeverityCallback(), *callbacks, KeepBest()], passes)
        finish = Once(lambda device: module.finish(replace(lesson, device=device)))
        trainer = make_trainer(self.config.trainer | {"precision": "32-true"}, [finish, SeverityCallback()])
        with trainer_options():
            trainer.validate(module, datamodule=data, verbose=False)
        return trainer

    def _feed(self, module: SeverityModule, size: int) -> tuple[TableDataModule, Lesson]:
        preprocessing, seed = module.inputs.preprocessing, self.config.seed
        train, val = (labelled(preprocessing, self.splits[name]) for name in ("train", "val"))
        training = module.training_rows(train.x, train.label, seed)
        scaled_on = preprocessing.apply(self.scaled_on) if self.config.model["all_rows"] else train.x
        lesson = Lesson(train, self.units, Labelled(*training), val, scaled_on, self.source.batch_size, seed)
        return TableDataModule(self.splits, preprocessing, scoring_rows(module), training, size, seed), lesson


def labelled(preprocessing: Preprocessing, rows: pl.DataFrame) -> Labelled:
    return Labelled(preprocessing.apply(rows), rows["label"].to_numpy().astype(int))
