"""A run on disk. Nothing in it names its own location, so it can be moved."""

import json
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl
import yaml
from filelock import FileLock, Timeout

from roadrisk.core.console import is_main_process
from roadrisk.core.errors import UserError
from roadrisk.core.files import atomic
from roadrisk.experiments.config import MAX_FOLDS, Config, read_recipe

RUNS = Path("runs")
OWN = (
    "config.yaml",
    "splits.json",
    "checkpoints",
    "wandb",
    "predictions.parquet",
    "metrics.json",
    "history.parquet",
    "shap_values.csv",
    "explanation.json",
)


def new_folder(out: Path | None, label: str) -> Path:
    """Where results will go: `out`, which must hold nothing yet, or a new name under runs/."""
    if out is None:  # The random end keeps commands that start together apart, though none has made its folder yet.
        return RUNS / f"{label}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(3)}".replace("/", "-")
    out = out.expanduser()
    if is_main_process() and out.exists() and (not out.is_dir() or any(out.iterdir())):
        stopped = (out / "checkpoints").is_dir() and not RunFolder(out).finished
        advice = f", or go on with: roadrisk train --resume {out}" if stopped else "."
        raise UserError(f"--out {out}: already exists, and is never overwritten. Give a new folder{advice}")
    return out


def _inert(texts: pl.Series) -> pl.Series:
    texts = texts.cast(pl.String)
    return texts.zip_with(texts.str.contains(r"^-[\d.]+$").fill_null(True), texts.str.replace(r"^[-=+@\t\r]", "'$0"))


def _without_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet would run a cell or a heading that starts like a formula. A negative number is none."""
    columns = [_inert(c) if c.dtype in (pl.String, pl.Categorical, pl.Enum) else c for c in table.iter_columns()]
    return pl.DataFrame(dict(zip(_inert(pl.Series(table.columns)), columns, strict=True)))


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def finished(self) -> bool:
        return (self.path / "report.html").is_file()

    @contextmanager
    def claimed(self, config: Config, *, resume: bool = False) -> Iterator[None]:
        """Take the folder. If new work fails before it has a checkpoint or a result, leave nothing behind."""
        existed = self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout as error:
            raise UserError(f"{self.path}: another command is working in it.") from error
        taken = (self.path / "config.yaml").exists()
        try:
            if taken and not resume:
                raise UserError(f"--out {self.path}: another run has just taken it. Give a new folder.")
            if not resume or config.data.get("root"):  # Data may have moved since the run was stopped.
                self.write("config.yaml", yaml.safe_dump(config.plain(), sort_keys=False, allow_unicode=True))
            yield
        except BaseException:
            if not (taken or self.finished or any(self.path.rglob("*.ckpt"))):
                for path in (self.path / name for name in OWN):
                    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            raise
        finally:
            (self.path / ".lock").unlink(missing_ok=True)
            lock.release()
            if not (existed or any(self.path.iterdir())):
                self.path.rmdir()

    def config(self) -> dict[str, Any]:
        if not (self.path / "config.yaml").is_file():
            raise UserError(f"{self.path}: not a run: it has no config.yaml.")
        config = read_recipe(str(self.path / "config.yaml"))
        if not (isinstance(config.get("dataset"), str) and config.get("folds", 1) in range(1, MAX_FOLDS + 1)):
            raise UserError(f"{self.path}: not a run: its config.yaml lacks the dataset, or the number of folds.")
        return config

    def options(self) -> Config:
        return Config(**{key: value for key, value in self.config().items() if key != "when"})

    def checkpoint_folder(self, fold: int, folds: int) -> Path:
        return self.path / "checkpoints" / (f"fold-{fold}" if folds > 1 else "")

    def best_checkpoints(self) -> list[Path]:
        """One per fold."""
        folds = self.config().get("folds", 1)
        paths = [self.checkpoint_folder(fold, folds) / "best.ckpt" for fold in range(1, folds + 1)]
        for path in paths:
            if not path.is_file():
                raise UserError(
                    f"{path}: no such checkpoint. If the run was stopped: roadrisk train --resume {self.path}"
                )
        return paths

    def write_all(self, files: Mapping[str, pl.DataFrame | dict[str, Any] | str]) -> None:
        """Results that are complete before their folder is made."""
        self.path.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            self.write(name, content)

    def write(self, name: str, content: pl.DataFrame | dict[str, Any] | str) -> None:
        with atomic(self.path / name) as partial:
            if isinstance(content, pl.DataFrame) and name.endswith(".csv"):
                _without_formulas(content).write_csv(partial)
            elif isinstance(content, pl.DataFrame):
                content.write_parquet(partial)
            else:
                text = content if isinstance(content, str) else json.dumps(content, indent=1, allow_nan=False)
                partial.write_text(text, encoding="utf-8")
