"""The checks of a table run, and what each needs of it."""

import re
from collections.abc import Callable

import numpy as np
import polars as pl

from roadrisk.analysis.audit import table_inputs, table_overlap
from roadrisk.analysis.audit.audited import Audited, repeats
from roadrisk.analysis.audit.findings import Finding, once
from roadrisk.analysis.audit.slices import by_slice
from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.records import Records, Variable

CONDITION = re.compile(
    r"weather|(?<![a-z])light|surface|road.?(type|class)|trafficway|^road$|"
    r"(accident|crash|collision).?type|manner|frontal|^front.impact|point.of.impact",
    re.IGNORECASE,
)
ROWS_SCORED_AGAIN = 500


class TableChecks:
    def __init__(self, run: Audited) -> None:
        self.run, self.records, self.folds = run, once(self._records), once(self._folds)

    def _records(self) -> Records:
        module, stored = self.run.modules()[0], self.run.model.table
        records = self.run.reading(lambda: self.run.source().read_like(module.inputs.schema))
        module.inputs.check(self.run.source(), records)
        now = records.rows.select("id", "group", label=pl.Series(records.classes).gather(records.rows["label"]))
        if changed := len(stored.join(now, now.columns, "anti")):
            raise UserError(f"the data has changed: {changed:,} of the {len(stored):,} test rows are not as they were.")
        return records

    def variables(self) -> list[Variable]:
        """Those that any fold's model reads."""
        used = {column.name for module in self.run.modules() for column in module.inputs.preprocessing.columns}
        return [variable for variable in self.records().variables if variable.name in used]

    def _rows_of(self, stored: pl.DataFrame) -> pl.DataFrame:
        return stored.select("id").join(self.records().rows, "id", maintain_order="left")

    def _folds(self) -> table_overlap.Folds:
        records, folds = self.records(), []
        for fold, module in enumerate(self.run.modules(), 1):
            tested = self._rows_of(self.run.model.table.filter(fold=fold))
            fitted = records.rows.filter(module.inputs.fitted_on(module.seen, self.run.source(), records))
            folds.append((tested, fitted.join(tested, "id", "anti", maintain_order="left")))
        return folds

    def repeat(self) -> Finding:
        table, gaps = self.run.model.table, []
        drawn = table.sample(min(len(table), ROWS_SCORED_AGAIN), seed=0)
        for fold, module in enumerate(self.run.modules(), 1):
            if len(stored := drawn.filter(fold=fold)):
                with module.threads():
                    p = module.score(module.inputs.preprocessing.apply(self._rows_of(stored)))
                gaps.append(abs(p - stored[[f"p_{name}" for name in module.inputs.classes]].to_numpy()).max(axis=1))
        return repeats(pl.Series(np.concatenate(gaps)), "rows")

    def slices(self) -> Finding:
        variables = self.records().variables
        usual = [v.name for v in variables if CONDITION.search(v.name) or CONDITION.search(v.title)]
        conditions = self._rows_of(self.run.model.table)[list(dict.fromkeys(["year", *(v.name for v in variables)]))]
        return by_slice(self.run.model, self.run.chosen(conditions, [*usual, "year"]), "Name an input with --by.")

    def checks(self) -> dict[str, Callable[[], Finding]]:
        return {
            "repeat": self.repeat,
            "shared_crashes": lambda: table_overlap.shared_crashes(self.folds(), named=self.records().knows_crashes),
            "duplicate_records": lambda: table_overlap.duplicate_records(self.folds(), self.records().variables),
            "leaking_inputs": lambda: table_inputs.leaking_inputs(self.records(), self.variables()),
            "smote": lambda: table_inputs.smote_first(self.records(), self.variables()),
            "slices": self.slices,
        }
