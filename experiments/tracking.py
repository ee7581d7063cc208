"""The Weights & Biases run. It is offline, and sends nothing, unless the user asks. No failure of it stops a run."""

import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from roadrisk.core.console import is_main_process, say
from roadrisk.experiments.config import Config
from roadrisk.reports.tables import View

Mode = Literal["offline", "online", "disabled"]
SECTIONS = ("test", "val", "controls", "fixed_thresholds", "paper", "cost")
CURVE_POINTS = 101


@dataclass
class Media:
    """What a dashboard shows beyond the report's pictures."""

    roc: Mapping[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    clips: Mapping[str, Callable[[Path], None]] = field(default_factory=dict)  # Each writes an MP4 to a path.


def _flatten(tree: dict[str, Any], prefix: str) -> dict[str, float]:
    flat: dict[str, float] = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}/")
        elif isinstance(value, int | float):
            flat[prefix + key] = value
    return flat


def _earlier(folder: Path) -> list[Path]:
    return sorted(folder.glob("wandb/*run-*-*"), key=lambda path: path.name.removeprefix("offline-"))


def earlier_mode(folder: Path) -> Mode:
    """The mode that the run in that folder last had."""
    runs = _earlier(folder)
    return "disabled" if not runs else "offline" if runs[-1].name.startswith("offline") else "online"


class Dashboard:
    """A context in which the W&B run is open, on the main process. A folder that has one goes on in it."""

    def __init__(self, mode: Mode, folder: Path, config: Config, notes: list[str]) -> None:
        self.run: Any = None
        self.folds, self.epochs, self.warned = config.folds, 0, False
        self.best: dict[str, float] = {}
        if mode == "disabled" or not is_main_process():
            return
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        for attempt in dict.fromkeys([mode, "offline"]):
            with self._guarded(f"cannot start {attempt}", always=True):
                self._start(attempt, folder, config, notes)
                break
        if self.run and attempt != mode:
            say(f"It logs offline. To upload that later: wandb sync {folder}/wandb/offline-run-*", "yellow")

    def _start(self, mode: Any, folder: Path, config: Config, notes: list[str]) -> None:
        import wandb

        earlier, simulated = _earlier(folder), "SIMULATED " if config.simulated else ""
        run = wandb.init(
            project=os.environ.get("WANDB_PROJECT", "roadrisk"),
            name=simulated + folder.resolve().name,
            id=earlier[-1].name.split("run-", 1)[1].split("-", 1)[1] if earlier else None,
            resume="allow" if earlier and mode == "online" else None,
            dir=folder,
            mode=mode,
            config=config.plain(),
            tags=[tag[-64:] for tag in (config.name, config.dataset, f"protocol-{config.protocol}")],
            notes="\n".join(notes),
            settings=wandb.Settings(silent=mode == "offline", console="off", symlink=False),
        )
        self.run, self.first_step = run, run.step
        for section in ("train", "val", "speed"):
            run.define_metric(f"{section}/*", step_metric="epoch")
        # An offline log cannot be continued, and may end in half a record. The epochs so far are logged again.
        for path in earlier:
            if path.name.startswith("offline") and path.resolve() != Path(run.dir).resolve().parent:
                shutil.rmtree(path, ignore_errors=True)

    @contextmanager
    def _guarded(self, what: str, *, always: bool = False) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if always or not self.warned:
                say(f"W&B {what}, and the run goes on: {str(error).strip() or repr(error)}", "yellow")
            self.warned = True

    def __enter__(self) -> "Dashboard":
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if self.run:
            with self._guarded("cannot finish"):
                self.run.finish(exit_code=int(kind is not None))

    def log_epoch(self, row: Mapping[str, float]) -> None:
        """A row of the history. With folds, each has lines of its own."""
        step, self.epochs = self.epochs, self.epochs + 1
        suffix = f"_fold{row['fold']}" if self.folds > 1 else ""
        figures = {name + suffix: value for name, value in row.items() if "/" in name and np.isfinite(value)}
        for name in (name for name in figures if name.startswith("val/")):
            key, better = f"best/{name.replace('/', '_')}", min if "loss" in name else max
            self.best[key] = better(self.best.get(key, figures[name]), figures[name])
        if self.run and step >= self.first_step:
            with self._guarded("cannot log"):
                self.run.log(figures | {"epoch": row["epoch"]}, step=step, commit=True)
                self.run.summary.update(self.best)

    def publish(
        self, metrics: dict[str, Any], view: View, pictures: dict[str, bytes], media: Callable[[], Media]
    ) -> None:
        if not self.run:
            return
        import wandb

        with self._guarded("cannot log the results"):
            self.run.summary.update(self.best | _flatten({name: metrics.get(name) for name in SECTIONS}, ""))
        with self._guarded("cannot log the report"), tempfile.TemporaryDirectory() as scratch:
            extra = media()
            shown: dict[str, Any] = {name: wandb.Image(Image.open(io.BytesIO(png))) for name, png in pictures.items()}
            shown["results"] = wandb.Table(["table", "metric", "model", "95% interval", "controls"], _rows(view))
            if extra.roc:
                rates = np.linspace(0, 1, CURVE_POINTS)
                recalls = [np.interp(rates, *curve).tolist() for curve in extra.roc.values()]
                shown["roc"] = wandb.plot.line_series(
                    rates.tolist(), recalls, list(extra.roc), "ROC", "false-positive rate"
                )
            for number, (name, write) in enumerate(extra.clips.items(), 1):
                write(path := Path(scratch, f"{number}.mp4"))
                shown[f"video_{number}"] = wandb.Video(str(path), name, format="mp4")
            for name, item in shown.items():
                # W&B would also make a table an artifact, staged in the home folder and named by its absolute path.
                if self.run.offline and isinstance(table := getattr(item, "table", item), wandb.Table):
                    table.bind_to_run(self.run, f"report/{name}", self.epochs)
            self.run.log({f"report/{name}": item for name, item in shown.items()})


def _rows(view: View) -> list[Sequence[str]]:
    return [
        (
            table.title,
            row.label,
            row.value,
            row.interval or row.reason,
            ", ".join(f"{name} {value}" for name, value in zip(table.controls, row.controls, strict=True)),
        )
        for table in view.tables.values()
        for row in table.rows
    ]
