"""A user's own table of crashes: one row per record, and one column for the outcome, unless it is to be scored."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.preprocessing import Column
from roadrisk.datamodules.tabular.records import Records
from roadrisk.datamodules.tabular.source import TableSource
from roadrisk.datamodules.tabular.table import identity
from roadrisk.datamodules.tabular.table.cells import Cells, Sheet, words_of
from roadrisk.datamodules.tabular.table.classes import Target, order_note
from roadrisk.datamodules.tabular.table.formats import find_table, frame_sheet, read_sheet
from roadrisk.datamodules.tabular.table.inputs import MOSTLY, Input, is_dated, read_days, read_inputs
from roadrisk.datamodules.tabular.table.leaks import guard

Names = str | Sequence[str] | None  # A list, or text with commas.
OUTCOME_NAME = re.compile(r"dead|death|died|fatal|kill|deceas|injur|sever|hospital|surviv", re.IGNORECASE)


@dataclass
class Table(TableSource):
    """Your own table. --data.root is a CSV, TSV, Parquet or Excel file.

    Args:
        target: The column with the severity.
        classes: The target's values from least to most severe, as 0,1+2,3 or slight=0+1,severe=2+3. Others are
            left out.
        features: The input columns. Default: all but ids and free text.
        drop: Columns that are not inputs. In any list of columns, * stands for any letters.
        allow: Columns that stay inputs although they seem to give the outcome away.
        categories: Columns whose numbers are codes, and not amounts.
        numbers: Columns whose numbers are amounts as they stand, although they look like codes.
        group: The columns that together name a crash. caseid:2 is the first two parts of caseid. Default: a crash id.
        id: The column that names a record. Default: an id column, or the row's number.
        year: The column with the crash's year or date. Default: the one whose name says so.
        dates: Whether 01/02/2024 has the day or the month first, where no date in the column shows it.
    """

    LISTS = ("classes", "features", "drop", "allow", "categories", "numbers", "group")
    ADDING = ("drop", "allow", "categories", "numbers")

    target: str | None = None
    classes: Any = None
    features: Names = None
    drop: Names = None
    allow: Names = None
    categories: Names = None
    numbers: Names = None
    group: Names = None
    id: str | None = None
    year: str | None = None
    dates: Literal["dmy", "mdy"] | None = None

    def read(self) -> Records:
        sheet = self._sheet()
        target = Target(sheet.find("--data.target", self.target))
        classes = target.own_classes() if self.classes is None else target.chosen_classes(self.classes)
        if empty := [name for name, words in classes.items() if not any(target.counts[word] for word in words)]:
            raise UserError(
                f"--data.classes: no row is of the class {empty[0]}. {target.cells.name} has: {target.listing()}."
            )
        sheet, numbers, steps = _labelled(sheet, target, classes)
        schema, notes = self._choose(sheet)
        if self.split == "year":  # Where many lack one, the split refuses with the counts.
            dated = self._years(sheet.get(schema["year"]), sheet.rows).is_not_null().to_numpy()
            if MOSTLY <= dated.mean() < 1:
                steps.append((f"without a year in {schema['year']}", int((~dated).sum())))
                sheet, numbers = sheet.where(dated), numbers[dated]
        notes.insert(0, order_note(classes))
        schema |= {"classes": classes, "classes_option": str(self.classes)}
        records = self._records(sheet, numbers, schema, steps, notes)
        records.notes.append(_grouping(records))
        outcome = sheet.find("--data.target", self.target)
        records.notes += guard(sheet.name, outcome, records, self._named(sheet, "drop"), self._named(sheet, "allow"))
        schema["rows"] = identity.to_plain(identity.catalogue(records))
        return replace(records, rows=records.rows.drop(identity.OWN_ID, identity.OTHERS))

    def read_like(self, schema: Mapping[str, Any]) -> Records:
        """The columns are those of training, and are typed as then."""
        if "inputs" not in schema:
            return self.read()
        sheet = self._sheet()
        target, classes = Target(sheet.find("--data.target", self.target)), schema["classes"]
        if str(self.classes) != schema["classes_option"]:
            classes = target.chosen_classes(self.classes)
        sheet, numbers, steps = _labelled(sheet, target, classes)
        if not sheet.rows:
            raise UserError(
                f"{sheet.name}: no row is of the model's classes, {', '.join(classes)}. {target.cells.name} has: "
                f"{target.listing()}. --data.classes says which value is which."
            )
        group = sheet.listed(self.group) or schema["group"]
        group = group if all(sheet.get(identity.group_column(sheet, name)[0]) for name in group) else []
        names = {"id": self.id or schema["id"], "year": self.year or schema["year"]}
        inputs = [plain | {"order": self.dates or plain["order"]} for plain in schema["inputs"]]
        like = {**schema, **names, "group": group, "classes": classes, "inputs": inputs}
        return self._records(sheet, numbers, like, steps, [])

    def fitted_on(self, records: Records, schema: Mapping[str, Any], seen: pl.Series) -> pl.Series:
        if "rows" not in schema:
            return super().fitted_on(records, schema, seen)
        return identity.fitted_on(identity.catalogue(records), schema["rows"], seen, crashes=schema["crashes"])

    def _sheet(self) -> Sheet:
        if self.root is None:
            raise UserError("--data.root is missing: give the table's file (DATA= with make).")
        sheet = read_sheet(find_table(self.root), [self.target] if self.target else [])
        if self.target is None:
            few = [cells for cells in sheet.columns.values() if 2 <= cells.distinct <= 12]
            likely = [f"\n  {c.name}: {Target(c).listing()}" for c in few if OUTCOME_NAME.search(c.name)]
            raise UserError(
                f"--data.target is missing: name the column with the severity. {sheet.name} has {sheet.rows:,} rows "
                f"of: {', '.join(sheet.columns)}.{''.join(likely)}"
            )
        if not sheet.rows:
            raise UserError(f"{sheet.name}: has 0 rows below its header.")
        return sheet

    def _named(self, sheet: Sheet, option: str) -> list[str]:
        found = []
        for name in sheet.listed(getattr(self, option)):
            wild = "*" in name and name not in sheet.columns
            matches = [c for c in sheet.columns if wild and fnmatchcase(c.lower(), name.lower().replace("[", "[[]"))]
            matches = [column for column in matches if sheet.columns[column] is not sheet.get(self.target)]
            found += matches or [sheet.find(f"--data.{option}", name).name]
        return found

    def _choose(self, sheet: Sheet) -> tuple[dict[str, Any], list[str]]:
        """What each column is for, and notes that say so."""
        target = sheet.find("--data.target", self.target).name
        features, dropped = self._named(sheet, "features"), self._named(sheet, "drop")
        kinds = dict.fromkeys(self._named(sheet, "numbers"), "number")
        kinds |= dict.fromkeys(self._named(sheet, "categories"), "category")
        if target in features:
            raise UserError(f"--data.features: {target} is the target, and cannot be an input.")
        others = {name: cells for name, cells in sheet.columns.items() if name != target}
        ids = [cells for cells in others.values() if identity.is_id(cells)]
        ids = [cells for cells in ids if cells.name not in [*features, *kinds] or identity.is_crash_id(cells)]
        record = sheet.find("--data.id", self.id) if self.id else identity.record_id(ids)
        group = sheet.listed(self.group) or identity.own_group(ids, record)
        keys = [sheet.find("--data.group", identity.group_column(sheet, name)[0]) for name in group]
        id_names = {cells.name for cells in [*ids, *(keys if len(keys) == 1 else []), *filter(None, [record])]}

        inputs, left_out = [], {}
        for name, cells in others.items():
            if name in dropped or (features and name not in features):
                left_out[name] = "not chosen"
                continue
            if name in id_names and not features:
                left_out[name] = "an id"
                continue
            found = Input.of(cells, self.dates, kinds.get(name))
            if why := None if features or name in kinds else _useless(cells, found):
                left_out[name] = why
            else:
                inputs.append(found)
        if not inputs:
            reasons = ", ".join(f"{name} ({why})" for name, why in left_out.items())
            raise UserError(f"{sheet.name}: no column is left as an input. Left out: {reasons or 'none'}.")
        if twice := [name for name, count in Counter(n for found in inputs for n in found.names).items() if count > 1]:
            raise UserError(f"{sheet.name}: two columns would both give the input {twice[0]}. Rename or drop one.")
        inputs.sort(key=lambda found: features.index(found.column) if features else 0)

        dated = [name for name, cells in others.items() if name not in id_names and is_dated(cells)]
        year = sheet.find("--data.year", self.year) if self.year else identity.year_column(sheet, dated)
        if self.split == "year" and not year:
            raise UserError("--data.split year: no column has the crash's year or date. Name it with --data.year.")
        schema = {"inputs": [asdict(found) for found in inputs], "group": group, "left_out": left_out}
        spoken_for = id_names | {found.column for found in inputs}
        schema["others"] = [name for name in others if name not in spoken_for]
        schema["crashes"] = bool(self.group) or any(map(identity.is_crash_id, keys))
        schema |= {"id": record and record.name, "year": year and year.name}
        return schema, [f"The year is that of {year.name}."] if year and self.split == "year" else []

    def _years(self, cells: Cells | None, rows: int) -> pl.Series:
        if cells is None:
            return pl.Series([None] * rows, dtype=pl.Int32)
        # The year is the same whether days or months come first.
        years = read_days(cells, "dmy", None)[0].dt.year() if is_dated(cells) else cells.numbers
        return cells.spread(pl.select(pl.when(years.is_between(1900, 2200)).then(years).cast(pl.Int32)).to_series())

    def _records(
        self, sheet: Sheet, numbers: np.ndarray, schema: dict[str, Any], steps: list[tuple[str, int]], notes: list[str]
    ) -> Records:
        variables, rows, unread = read_inputs(sheet, [Input(**plain) for plain in schema["inputs"]])
        target = sheet.find("--data.target", self.target)
        labels = {word: label for label, words in enumerate(schema["classes"].values()) for word in words}
        rows = rows.with_columns(label=target.spread(target.words.replace_strict(labels, default=None)))
        year, record = self._years(sheet.get(schema["year"] or ""), sheet.rows), sheet.get(schema["id"] or "")
        crash = identity.crash_names(sheet, schema["group"])
        if "yearly" not in schema:  # Whether crash numbers start anew each year.
            pairs = pl.DataFrame({"crash": crash, "year": year}).drop_nulls()
            schema["yearly"] = self.split == "year" and pairs.n_unique() > pairs["crash"].n_unique()
        if schema["yearly"]:
            crash = year.cast(pl.String) + ":" + crash
        if crash.has_nulls():
            unnamed = identity.numbered(identity.UNNAMED + identity.contents(rows))
            others = [cells for cells in sheet.columns.values() if cells is not target and not identity.is_id(cells)]
            first = identity.first_copies(others) if others else None
            crash = crash.fill_null(unnamed if first is None else unnamed.gather(first))
        rows = rows.with_columns(id=identity.numbered(identity.record_names(record, numbers)), group=crash, year=year)
        unused = filter(None, map(sheet.get, schema["others"]))
        said = {str(i): cells.spread(cells.plain) for i, cells in enumerate(unused)}
        rows = rows.with_columns(
            pl.lit(identity.names_of(record) if record else None, pl.String).alias(identity.OWN_ID),
            pl.lit(identity.contents(pl.DataFrame(said)) if said else "").alias(identity.OTHERS),
        )
        return Records(rows, variables, tuple(schema["classes"]), "table", steps, notes + unread, schema=schema)


def _grouping(records: Records) -> str:
    rows, crashes, group = len(records.rows), records.rows["group"].n_unique(), ",".join(records.schema["group"])
    if records.knows_crashes:
        return f"The rows form {crashes:,} crashes by {group}, and a split keeps each whole."
    copies = f", but for {rows - crashes:,} that repeat another" if crashes < rows else ""
    return f"Each row counts as a crash of its own{copies}. If several rows share one, name its id with --data.group."


def _useless(cells: Cells, found: Input) -> str | None:
    if cells.distinct < 2 and cells.filled in (0, len(cells.codes)):
        return "constant" if cells.filled else "empty"
    if set(cells.lower.drop_nulls().head(5)) <= {"train", "training", "val", "valid", "validation", "test"}:
        return "roadrisk draws its own splits"
    return "nearly every row differs" if found.kind == "category" and identity.is_free_text(cells) else None


def _labelled(
    sheet: Sheet, target: Target, classes: Mapping[str, Sequence[str]]
) -> tuple[Sheet, np.ndarray, list[tuple[str, int]]]:
    """The rows that have a class, their numbers in the file, and the steps that dropped the others."""
    cells, words = target.cells, [word for some in classes.values() for word in some]
    kept = cells.words.is_in(words).fill_null(False).to_numpy()[cells.codes]
    other = [word for word in target.counts if word not in words]
    steps = [
        (f"without a value of {cells.name}", sheet.rows - cells.filled),
        (f"with a value that is in no class: {target.listing(other)}", cells.filled - int(kept.sum())),
    ]
    return sheet.where(kept), np.flatnonzero(kept) + 1, [step for step in steps if step[1]]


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
