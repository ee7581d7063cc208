"""A run while it is being made: its folder, its dashboard, and what its folds add up to."""

import hashlib
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import lightning as L
import polars as pl
import torch

from roadrisk.core.console import is_main_process, say
from roadrisk.experiments.config import Config, as_text, decisive, is_simulated
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.experiments.tracking import Dashboard, Media, Mode
from roadrisk.reports import page, terminal
from roadrisk.reports.tables import View

PAPER_NOTE = "PAPER PROTOCOL: for comparison with published tables. It is not a measure of live use."
PARTIAL_NOTE = "PARTIAL TEST: the Trainer's options limit the batches that are scored."
SIMULATED_MODEL_NOTE = "The model was trained on SIMULATED DATA."


@dataclass
class Outcome:
    config: Config
    folder: RunFolder
    dashboard: Dashboard
    notes: list[str]
    resumed: bool = False
    started: float = field(default_factory=time.monotonic)
    tables: list[pl.DataFrame] = field(default_factory=list)
    history: list[dict[str, float]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)

    def log_epoch(self, row: dict[str, float]) -> None:
        self.history.append(row)
        self.dashboard.log_epoch(row)

    def record_hardware(self, trainer: L.Trainer) -> None:
        device = trainer.strategy.root_device
        name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
        self.facts |= {"device": name, "processes": trainer.world_size}

    def pooled(self, key: Sequence[str], fixed: Sequence[str]) -> pl.DataFrame:
        """The folds' tables as one. A row that several folds' models scored gets their mean, and no fold number."""
        table = pl.concat(self.tables, how="diagonal")
        fold = pl.when(pl.len() == 1).then(pl.col("fold").first())
        rows = table.group_by(key).agg(pl.col(fixed).first(), pl.exclude(*fixed, "fold").mean(), fold)
        return rows.select(table.columns).sort(key)

    def provenance(self) -> dict[str, Any]:
        config = self.config
        return {
            **identity(config),
            "seed": config.seed,
            "folds": config.folds,
            **({"init": config.init} if config.init else {}),
            "notes": self.notes,
            **self.facts,
            **({"resumed": True} if self.resumed else {}),
            "seconds": round(time.monotonic() - self.started),
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {"python": platform.python_version()}
            | {name: version(name) for name in ("roadrisk", "torch", "lightning")},
        }

    def publish(
        self,
        table: pl.DataFrame,
        metrics: dict[str, Any],
        view: View,
        pictures: dict[str, bytes],
        media: Callable[[], Media] = Media,
    ) -> None:
        self.folder.write("predictions.parquet", table)
        self.folder.write("metrics.json", metrics)
        if self.history:
            self.folder.write("history.parquet", pl.DataFrame(self.history, infer_schema_length=None))
        self.folder.write("report.html", page.render(view.template, pictures, about=metrics["provenance"], view=view))
        self.dashboard.publish(metrics, view, pictures, media)
        terminal.show(view, self.notes)
        say(f"Report: {self.folder.path / 'report.html'}")


def identity(config: Config) -> dict[str, Any]:
    """What heads every page and stamps every picture."""
    return {
        "recipe": config.name,
        "dataset": config.dataset,
        "simulated": config.simulated,
        "protocol": config.protocol,
    }


def labels(config: Config, run: RunFolder | None) -> list[str]:
    """The notes that every result of these options, and of the model of `run`, must carry."""
    toy_model = run and is_simulated(run.config()["dataset"]) and not config.simulated
    partly = config.trainer.get("fast_dev_run") or config.trainer.get("limit_test_batches") is not None
    holds = {PAPER_NOTE: config.protocol == "paper", SIMULATED_MODEL_NOTE: toy_model, PARTIAL_NOTE: partly}
    return [note for note in holds if holds[note]]


def _of_the_run(run: RunFolder) -> dict[str, str]:
    """`training` is the same for runs that differ in their seed alone."""
    config = run.options()
    training = hashlib.sha256(as_text(sorted(decisive(config.plain()).items())).encode()).hexdigest()[:12]
    return {"run": run.path.resolve().name, "trained_on": config.dataset, "training": training}


@contextmanager
def begin(
    config: Config, out: Path, wandb: Mode, notes: list[str], run: RunFolder | None = None, *, resume: bool = False
) -> Iterator[Outcome]:
    """Claim the folder and open the dashboard, for training or for testing `run`."""
    notes = [*notes, *labels(config, run)]
    facts = _of_the_run(run) if run else {}
    for note in notes:
        say(note, "bold yellow")
    folder = RunFolder(out)
    with (
        folder.claimed(config, resume=resume) if is_main_process() else nullcontext(),
        Dashboard(wandb, out, config, notes) as dashboard,
    ):
        yield Outcome(config, folder, dashboard, notes, resume, facts=facts)
