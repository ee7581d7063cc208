"""What a severity model knows of its table, and whether other records suit it."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.base import Seen, check_inputs
from roadrisk.datamodules.tabular.preprocessing import Preprocessing, check_unseen
from roadrisk.datamodules.tabular.records import Records
from roadrisk.datamodules.tabular.source import TableSource


@dataclass
class TableSpec:
    """A severity model's classes and its fitted preprocessing. It travels in the checkpoint."""

    classes: list[str]
    preprocessing: Preprocessing
    options: dict[str, Any] = field(default_factory=dict)
    # How the reader made the variables from a file's columns, so that it can do so again for new rows.
    schema: dict[str, Any] = field(default_factory=dict)

    @property
    def variables(self) -> int:
        return len(self.preprocessing.columns)

    def plain(self) -> dict[str, Any]:
        columns = self.preprocessing.plain()
        return {"classes": self.classes, "columns": columns, "options": self.options, "schema": self.schema}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "TableSpec":
        return cls(
            plain["classes"], Preprocessing.from_plain(plain["columns"]), plain["options"], plain.get("schema", {})
        )

    def fitted_on(self, seen: Seen, source: TableSource, records: Records) -> pl.Series:
        """Which rows a model that has `seen` those was trained or validated on."""
        texts = (text for namespace, text in seen.names if namespace == records.namespace)
        groups = pl.Series([name for text in texts for name in text.split("\n")], dtype=pl.String)
        # A model that went on from another keeps the first one's schema, and knows its later crashes by name alone.
        later = records.rows["group"].is_in(groups.implode()) & (len(seen.names) > 1)
        return source.fitted_on(records, self.schema, groups) | later

    def check(self, source: TableSource, records: Records) -> list[str]:
        """Refuse data that the model cannot score, and give notes on what it has to guess."""
        check_inputs(source, self)
        if list(records.classes) != self.classes:
            raise UserError(f"The model's classes are {self.classes}, and this data's {list(records.classes)}.")
        self.preprocessing.apply(records.rows.head(1))
        used = [column.name for column in self.preprocessing.columns if len(column.values) > 1]
        notes = []
        if lacking := [name for name in records.lacking if name in used]:
            notes.append(f"This data lacks variables that the model uses: {', '.join(lacking)}.")
        return notes + check_unseen(self.preprocessing.columns, records.rows)
