"""The DataModule of every table. Rows are preprocessed once, and a batch is a slice of them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import torch
from lightning.pytorch.utilities import move_data_to_device
from torch import Tensor

from roadrisk.core.arrays import Mask
from roadrisk.core.console import say
from roadrisk.datamodules.base import DataModule, Seen, Splits
from roadrisk.datamodules.loader import Loader
from roadrisk.datamodules.tabular.partition import check_classes, split_rows
from roadrisk.datamodules.tabular.preprocessing import Preprocessing, check_unseen, screen, strongest
from roadrisk.datamodules.tabular.readers.table import read_unlabelled
from roadrisk.datamodules.tabular.records import Records, describe, summarise
from roadrisk.datamodules.tabular.source import TableSource
from roadrisk.datamodules.tabular.spec import TableSpec

SCORING_ROWS = 512


@dataclass
class RowBatch:
    """Indexing it gives some of its rows."""

    x: Tensor  # (N, variables) in [0, 1]
    label: Tensor | None  # (N,)
    names: pl.DataFrame | None = None  # When it is scored: `split`, `id` and `group`.

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Any) -> "RowBatch":
        return RowBatch(self.x[rows], *(None if part is None else part[rows] for part in (self.label, self.names)))  # type: ignore[arg-type]


class TabularDataModule(DataModule):
    """Its batches are `RowBatch`es, scaled by the model's own preprocessing."""

    UNIT = "rows"
    source: TableSource
    calibrates = True  # Whether validation needs every class.
    _read: tuple[TableSource, Any, Records] | None = None

    def serve(self, model: Any) -> None:
        super().serve(model)
        self.calibrates = self.calibrates if model is None else model.calibrate
        self.schema = None if model is None or model.inputs is None else model.inputs.schema
        if self._read:
            source, like, records = self._read
            own = self.schema == records.schema and (not self.before.names or self._is_the_models())
            if source != self.source or not (own or self.schema == like):
                self._read, self.splits = None, {}

    @property
    def records(self) -> Records:
        """Read as the model's training records were."""
        if self._read is None:
            records = self.source.read() if self.schema is None else self.source.read_like(self.schema)
            say(describe(summarise(records) | {"notes": []}))
            self._read = self.source, self.schema, records
        return self._read[2]

    def test_pool(self) -> pl.DataFrame:
        inputs = None if self.model is None else self.model.inputs
        self.notes = [*self.records.notes, *([] if inputs is None else inputs.check(self.source, self.records))]
        return self.records.rows

    def draw(self, seen: Seen, folds: int) -> list[Splits]:
        rows = self.test_pool()
        known = rows["group"].filter(self.among(seen, rows)) if seen.names else None
        drawn = split_rows(self.records, self.source, self.seed, folds, known)
        for splits in drawn:
            if known is None or len(splits["val"]):
                check_classes(self.records, splits, ["train", "val"] if self.calibrates else ["train"])
        return drawn

    def among(self, seen: Seen, part: pl.DataFrame) -> Mask:
        ids = self.records.rows["id"].filter(self.model.inputs.fitted_on(seen, self.source, self.records))
        return part["id"].is_in(ids.implode()).to_numpy()

    def take(self, part: pl.DataFrame, mask: Mask) -> pl.DataFrame:
        return part.filter(mask)

    def remember(self, seen: Seen) -> Seen:
        """The crashes' names are one string, since a million of them would load slowly."""
        groups = pl.concat([self.splits[name]["group"] for name in ("train", "val")]).unique().sort()
        return Seen([*seen.names, [self.records.namespace, "\n".join(groups)]], seen.origins)

    def describe(self, part: pl.DataFrame) -> str:
        return part.select("id", "group", "label", *sorted(v.name for v in self.records.variables)).write_csv()

    @property
    def units(self) -> pl.Series:
        """What is split, for each training row."""
        return self.splits["train"]["id" if self.source.split == "row" else "group"]

    def screening(self) -> pl.DataFrame:
        """How much each variable alone says about severity, on the training rows."""
        return screen(self.splits["train"], self.records.variables)

    def fit_inputs(self, *, all_rows: bool = False, keep_missing: bool = False) -> TableSpec:
        """Select variables and fit their scaling, on the training rows or on all."""
        source, records = self.source, self.records
        chosen = source.select and strongest(self.screening(), source.select_by, source.select)
        variables = [variable for variable in records.variables if not chosen or variable.name in chosen]
        rows = records.rows if all_rows else self.splits["train"]
        options = {name: getattr(source, name) for name in ("scaling", "select", "select_by")}
        preprocessing = Preprocessing.fit(rows, variables, source.scaling, keep_missing)
        return TableSpec(list(records.classes), preprocessing, options, records.schema)

    def _scaled(self, rows: pl.DataFrame) -> RowBatch:
        inputs = self.fit_inputs() if self.model is None else self.model.inputs
        label = rows["label"].cast(pl.Int64).to_torch() if "label" in rows.columns else None
        return RowBatch(torch.from_numpy(inputs.preprocessing.apply(rows)), label)

    def train_dataloader(self) -> Loader:
        self._ready(split=True)
        if self.model is None or self.model.rows is None:
            rows, size = self._scaled(self.splits["train"]), self.pass_size(self.source.batch_size)
        else:
            x, label = self.model.rows.rebalanced.x, self.model.rows.rebalanced.label
            rows, size = RowBatch(torch.from_numpy(x), torch.tensor(label)), self.pass_size(self.model.pass_rows)
        # The whole table lies on the device, so that no step waits for a copy.
        rows, (rank, world) = move_data_to_device(rows, self.device), self.processes

        def plan() -> tuple[Tensor, ...]:
            """Batches of near-equal size, since batch norm cannot train on a last one of a single row."""
            mine = torch.from_numpy(self.shuffled(len(rows), self.epoch_numbers())[rank::world]).to(self.device)
            return mine.tensor_split(max(1, len(mine) // size))

        return Loader(rows, plan)

    def scoring_loader(self, split: str, part: pl.DataFrame) -> Loader:
        rows, size = self._scaled(part), SCORING_ROWS if self.model is None else min(SCORING_ROWS, self.model.pass_rows)
        rows.names = part.select(pl.lit(split).alias("split"), "id", "group")
        ends = np.linspace(0, len(rows), math.ceil(len(rows) / size) + 1).astype(int).tolist()
        return Loader(rows, lambda: [slice(*ends[batch : batch + 2]) for batch in self.share(len(ends) - 1)])

    def predict_dataloader(self) -> Loader | list[Loader]:
        """Without a `target`, every row of the table."""
        self._serve_trainer()
        if getattr(self.source, "target", "") is not None or self.schema is None:
            return self.test_dataloader()
        rows, self.notes = read_unlabelled(
            self.source.root, self.schema, columns := self.model.inputs.preprocessing.columns
        )
        self.notes += check_unseen(columns, rows)
        self._say_notes()
        return self._scoring("test", rows.with_columns(group="id"))
