"""Scoring records whose outcome is not known."""

from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.source import find_source
from roadrisk.datamodules.tabular.preprocessing import Column, check_unseen, unseen_in
from roadrisk.datamodules.tabular.published import PublishedSource
from roadrisk.datamodules.tabular.readers.table import read_unlabelled
from roadrisk.experiments.config import is_simulated
from roadrisk.experiments.outcome import SIMULATED_MODEL_NOTE
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.lightning_modules import checkpoints
from roadrisk.metrics.calibration import apply_rule

if TYPE_CHECKING:
    import pandas as pd


class SeverityPredictor:
    """A run's model, or the mean of its folds' models. `notes` says what the last call had to guess or leave out."""

    def __init__(self, run: RunFolder) -> None:
        self.config = run.config()
        self.modules = [checkpoints.load(path) for path in run.best_checkpoints()]
        self.classes: list[str] = self.modules[0].inputs.classes
        self.notes: list[str] = []
        # Each input of any fold, with every category that any fold saw.
        merged: dict[str, Column] = {}
        for column in (column for module in self.modules for column in module.inputs.preprocessing.columns):
            values = dict.fromkeys([*merged.get(column.name, column).values, *column.values])
            merged[column.name] = replace(column, values=list(values))
        self.columns = list(merged.values())

    def predict(self, records: "str | Path | pl.DataFrame | pd.DataFrame") -> pl.DataFrame:
        """`id`, `predicted` and a calibrated `p_<class>` for each record, in their order.

        If any record has a category that the model has not learnt, a column `unknown` names those inputs.
        A run on `stats19` or `fars` takes the publisher's files, and scores also those records that its filters kept
        out of training. Any run takes a table or a data frame with the columns that it was trained on.
        """
        self.notes = [SIMULATED_MODEL_NOTE] if is_simulated(self.config["dataset"]) else []
        rows = self._rows(Path(records).expanduser() if isinstance(records, str | Path) else records)
        self.notes += check_unseen(self.columns, rows)
        p = np.zeros((len(rows), len(self.classes)))
        for module in self.modules if len(rows) else []:
            p += module.score(module.inputs.preprocessing.apply(rows)) / len(self.modules)
        chosen = apply_rule(p, np.mean([module.rule for module in self.modules], axis=0))
        probabilities = {f"p_{name}": column for name, column in zip(self.classes, p.T, strict=True)}
        scores = {"id": rows["id"], "predicted": pl.Series(self.classes).gather(chosen)} | probabilities
        unknown = unseen_in(self.columns, rows)
        return pl.DataFrame(scores | ({"unknown": unknown} if unknown.count() else {}))

    def _rows(self, records: "Path | pl.DataFrame | pd.DataFrame") -> pl.DataFrame:
        reader = find_source(self.config["dataset"])
        if isinstance(records, Path) and issubclass(reader, PublishedSource) and reader.publishes(records):
            own = {field.name for field in fields(reader)} - set(reader.OF_THE_FOLDER)
            source = reader(**{name: value for name, value in self.config["data"].items() if name in own})
            read = replace(source, root=records).read_unlabelled()
            used = [column.name for column in self.columns if len(column.values) > 1]
            if absent := sorted({field for name in used for field in read.absent.get(name, [])}):
                raise UserError(
                    f"{records}: the model needs columns that these files do not have: {', '.join(absent)}."
                )
            rows, notes = read.rows, [*(f"Not scored: {count:,} {why}." for why, count in read.steps), *read.notes]
        else:
            try:
                rows, notes = read_unlabelled(records, self.modules[0].inputs.schema, self.columns)
            except UserError as error:
                if not issubclass(reader, PublishedSource):
                    raise
                raise UserError(
                    f"{error}\nThis run is on {self.config['dataset']}. For the publisher's own tables, give the "
                    "folder or zip that holds them all."
                ) from error
        self.notes += notes
        return rows
