"""Records to be scored, typed as the model's training table was."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.preprocessing import Column
from roadrisk.datamodules.tabular.table import identity
from roadrisk.datamodules.tabular.table.cells import words_of
from roadrisk.datamodules.tabular.table.formats import find_table, frame_sheet, read_sheet
from roadrisk.datamodules.tabular.table.inputs import Input, read_inputs


def read_unlabelled(
    records: Any, schema: Mapping[str, Any], columns: Sequence[Column]
) -> tuple[pl.DataFrame, list[str]]:
    """`id` and the model's `columns` for each row of a file or a data frame, and notes."""
    names = {column.name for column in columns}
    if "inputs" in schema:
        inputs = [found for plain in schema["inputs"] if names & set((found := Input(**plain)).names)]
    else:  # Another reader made its variables, so the table holds those.
        inputs = [Input(c.name, "category" if c.is_category else "number", c.name) for c in columns]
    if isinstance(records, Path):
        sheet = read_sheet(find_table(records), [found.column for found in inputs])
    elif hasattr(records, "shape") and hasattr(records, "columns"):
        sheet = frame_sheet(records)
    else:
        raise UserError(f"Records must be a path, or a polars or pandas DataFrame, and not a {type(records).__name__}.")
    _, rows, notes = read_inputs(sheet, inputs)
    if "inputs" not in schema:
        spelt = {c.name: dict(zip(words_of(c.values), c.values, strict=True)) for c in columns if c.is_category}
        rows = rows.with_columns(pl.col(name).replace(spellings) for name, spellings in spelt.items())
    if empty := [c.name for c in columns if len(c.values) > 1 and rows[c.name].null_count() == len(rows) > 1]:
        notes.append(f"No row has a value for: {', '.join(empty)}.")
    used = {sheet.find("", found.column).name for found in inputs}
    others = [cells for name, cells in sheet.columns.items() if name not in used]
    record = sheet.get(schema.get("id") or "") or identity.record_id([c for c in others if identity.is_id(c)])
    return rows.with_columns(id=identity.record_names(record, np.arange(1, sheet.rows + 1))), notes
