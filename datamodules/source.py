"""The `--data.*` options that every dataset has."""

from abc import ABC
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from roadrisk.core.errors import UserError, check_range
from roadrisk.core.registry import find_class, public_names

READERS = ("roadrisk.datamodules.video.readers", "roadrisk.datamodules.tabular.readers", "roadrisk.alerts.data.readers")
SIMULATED_NOTE = "SIMULATED DATA: these figures show that the pipeline works, and say nothing about real roads."


@dataclass
class Source(ABC):
    """Options of any dataset.

    Args:
        root: The dataset's folder. Training only reads it.
        skip_bad: Leave out what is absent, corrupt or mislabelled, and record it in the run.
        val_fraction: Share of the groups held out for validation, where the dataset names none.
        test_fraction: Share of the groups held out for testing, where the dataset names none. May be 0.
    """

    task: ClassVar[str]
    # Options that describe one folder, and are forgotten when a run is pointed at another.
    OF_THE_FOLDER: ClassVar[tuple[str, ...]] = ("root", "skip_bad")
    # Options that list the user's own words. The dataset parses them, since YAML would take `no` for False.
    LISTS: ClassVar[tuple[str, ...]] = ()
    # Those of them that add up when a command has them twice. Otherwise the last counts.
    ADDING: ClassVar[tuple[str, ...]] = ()

    root: Path | None = None
    skip_bad: bool = False
    val_fraction: float = 0.15
    test_fraction: float = 0.2

    def __post_init__(self) -> None:
        check_range("--data.val_fraction", self.val_fraction, 0.01, 0.9)
        check_range("--data.test_fraction", self.test_fraction, 0, 0.9)
        if self.val_fraction + self.test_fraction >= 1:
            raise UserError("--data.val_fraction and --data.test_fraction leave nothing to train on.")

    @property
    def folder(self) -> Path:
        """`root`, which must have been given and must exist."""
        if self.root is None:
            raise UserError("--data.root is missing: give the dataset's folder (DATA= with make).")
        root = self.root.expanduser()
        if not root.is_dir():
            raise UserError(f"--data.root {root}: {'not a folder' if root.exists() else 'no such folder'}.")
        return root.resolve()


def find_source(dataset: str) -> type[Source]:
    return find_class("--dataset", dataset, Source, public_names(READERS))
