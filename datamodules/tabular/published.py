"""The base of the datasets that a government publishes year by year."""

import re
from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.records import Records
from roadrisk.datamodules.tabular.source import TableSource


@dataclass
class PublishedSource(TableSource):
    """Options of a published dataset.

    Args:
        years: The years to use, such as 2017, 2016-2020 or 2017,2019. Default: all in the files.
    """

    OF_THE_FOLDER = (*TableSource.OF_THE_FOLDER, "years")
    FIRST_YEAR: ClassVar[int]

    years: int | list[int] | str | None = None

    @staticmethod
    def publishes(path: Path) -> bool:
        """Whether that can hold the publisher's several tables."""
        return path.is_dir() or (path.suffix.lower() == ".zip" and path.is_file())

    @property
    def files(self) -> Path:
        """`root`: a folder, or one zip."""
        return self.root.expanduser() if self.root and self.publishes(self.root.expanduser()) else self.folder

    @abstractmethod
    def read_unlabelled(self) -> Records:
        """Every record in the files' order, with or without an outcome, and whatever the filters say."""

    def chosen_years(self) -> list[int] | None:
        if self.years is None:
            return None
        parts = [
            re.fullmatch(r"(\d{4})(?:-(\d{4}))?", part) for part in re.split(r"[,\s]+", str(self.years).strip("[] "))
        ]
        spans = [range(int(part[1]), int(part[2] or part[1]) + 1) for part in parts if part]
        if len(spans) < len(parts) or not all(span and span[0] >= self.FIRST_YEAR for span in spans):
            raise UserError(
                f"--data.years {self.years}: give years from {self.FIRST_YEAR} on, as 2017, 2016-2020 or 2017,2019."
            )
        return sorted({year for span in spans for year in span})

    def years_to_download(self) -> list[int]:
        """Also makes the folder."""
        if self.root is None or not (years := self.chosen_years()):
            raise UserError("--download needs --data.years, and --data.root for the folder to fill.")
        self.root.expanduser().mkdir(parents=True, exist_ok=True)
        return years
