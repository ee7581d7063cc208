"""The base of every table dataset: the `--data.*` options, and the one method that a reader adds."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from roadrisk.core.errors import UserError, check_range
from roadrisk.datamodules.source import Source
from roadrisk.datamodules.tabular.preprocessing import Scaling
from roadrisk.datamodules.tabular.records import Records


@dataclass
class TableSource(Source):
    """Options of a table dataset.

    Args:
        split: Hold out crashes at random, the latest years, or single rows whatever their crash.
        scaling: Numbers by their training range and categories by their codes, or both by their rank.
        select: Use only this many variables, the strongest by the screening.
        select_by: The screening's measure to select by.
        batch_size: Rows per optimiser step, over all devices.
    """

    task = "severity"

    split: Literal["crash", "year", "row"] = "crash"
    scaling: Scaling = "rank"
    select: int | None = None
    select_by: Literal["mutual_information", "pearson", "spearman"] = "mutual_information"
    batch_size: int = 128

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("--data.select", self.select, 2, 10_000)
        check_range("--data.batch_size", self.batch_size, 2, 2**20)

    @abstractmethod
    def read(self) -> Records:
        """Turn the files into records."""

    def read_like(self, schema: Mapping[str, Any]) -> Records:
        """The records to test a model on, whose training records had that schema."""
        return self.read()

    def fitted_on(self, records: Records, schema: Mapping[str, Any], seen: pl.Series) -> pl.Series:
        """Which rows are of the groups that such a model has `seen`."""
        return records.rows["group"].is_in(seen.implode())

    def download(self) -> None:
        """Fetch the publisher's files into `root`."""
        raise UserError("--download: this dataset has nothing to download.")
