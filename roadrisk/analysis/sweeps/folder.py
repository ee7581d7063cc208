"""A sweep on disk: sweep.json, which says what each run is, and a run folder per variant and seed."""

import itertools
import json
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from roadrisk.analysis.sweeps.definition import Sweep
from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.experiments.config import Config, as_text, decisive
from roadrisk.experiments.run_folder import OWN, RunFolder

FORMAT = 1
MANIFEST, LOCK = "sweep.json", ".sweep.lock"
RESULTS = ("predictions.parquet", "metrics.json", "report.html")
# Besides the files of OWN, what a run that was cut off can have written.
CHECKPOINTS = ("checkpoints/**/best.ckpt", "checkpoints/**/last.ckpt")
LEFT_OVER = (".lock", "**/.*.partial", *CHECKPOINTS, "wandb/*run-*", "wandb/debug*.log")


def finished(run: Path) -> bool:
    return all((run / name).is_file() for name in RESULTS)


def clear(run: Path) -> None:
    """Make room to redo a run. Anything in it that a run does not write is moved aside."""
    for path in [path for pattern in (*OWN, *RESULTS, *LEFT_OVER) for path in run.glob(pattern)]:
        if not path.is_dir():
            path.unlink(missing_ok=True)
        elif path.parent.name == "wandb" and not path.is_symlink():
            shutil.rmtree(path)
    for path in [*sorted(run.rglob("*"), reverse=True), run]:
        if path.is_dir() and not path.is_symlink() and not any(path.iterdir()):
            path.rmdir()
    if run.exists():
        names = (run.with_name(f"{run.name}.kept-{number}") for number in itertools.count(1))
        say(f"Other files in {run} are now in {run.rename(next(name for name in names if not name.exists()))}.")


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest: dict[str, Any] = {"variants": {}, "seeds": [], "failures": {}}

    def load(self) -> "SweepFolder":
        path = self.path / MANIFEST
        try:
            self.manifest = json.loads(path.read_bytes())
            if self.manifest["format"] > FORMAT:
                raise UserError(f"{path}: written by a newer roadrisk. Upgrade to open it.")
            if not all(re.fullmatch(r"[\w-][\w.-]*", v["folder"]) for v in self.manifest["variants"].values()):
                raise ValueError("a folder outside the sweep")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise UserError(f"{path}: damaged, or not a roadrisk sweep.") from error
        return self

    def run(self, label: str, seed: int) -> Path:
        return self.path / "runs" / f"{self.manifest['variants'][label]['folder']}-seed-{seed}"

    def finished_runs(self, label: str) -> list[Path]:
        return [run for seed in self.manifest["seeds"] if finished(run := self.run(label, seed))]

    def check_free(self) -> None:
        if self.path.exists() and not (self.path / MANIFEST).is_file():  # noqa: SIM102
            if not self.path.is_dir() or any(path.name != LOCK for path in self.path.iterdir()):
                raise UserError(f"--out {self.path}: holds something other than a sweep. Give a new folder.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / LOCK, blocking=False).acquire()
        except Timeout as error:
            raise UserError(f"{self.path}: another sweep is at work in it.") from error
        with lock:
            if (self.path / MANIFEST).exists():
                self.load()
            yield

    def _difference(self, label: str, new: Mapping[str, Any] | None) -> str:
        old = self.manifest["variants"][label]
        if new is None:
            return "and this sweep has no such variant"
        for key, value in old["options"].items():
            if new["options"].get(key, value) != value:
                return f"made with {key} {as_text(value)} and not {as_text(new['options'][key])}"
        return "and its data has changed since" if old["data"] != new["data"] else ""

    def plan(self, sweep: Sweep, configs: Mapping[str, Config], data: Mapping[str, str], seeds: Sequence[int]) -> None:
        """Record what is to be run, unless it would be mixed with results of another kind."""
        old = self.manifest["variants"]
        new: dict[str, Any] = {
            label: {"options": json.loads(as_text(decisive(config.plain()))), "data": data[label]}
            for label, config in configs.items()
        }
        for label in old:
            if self.finished_runs(label) and (why := self._difference(label, new.get(label))):
                raise UserError(f"{self.path}: holds results of {label}, {why}. Give another --out.")
        taken = {variant["folder"] for variant in old.values()}
        for label, variant in new.items():
            stem = re.sub(r"[^a-z0-9_.]+", "-", label.lower())[-80:].strip("-.") or "variant"
            names = (stem + (f"-{number}" if number > 1 else "") for number in itertools.count(1))
            variant["folder"] = old[label]["folder"] if label in old else next(n for n in names if n not in taken)
            taken.add(variant["folder"])
        self.manifest = {"format": FORMAT, "name": sweep.name, "against": sweep.against, "metrics": sweep.metrics} | {
            "seeds": sorted({*self.manifest["seeds"], *seeds}),
            "failures": self.manifest["failures"],
            "variants": new,
            "tables": [asdict(table) for table in sweep.tables],
        }
        self._save()

    def record(self, run: Path, failure: str | None) -> None:
        self.manifest["failures"].pop(run.name, None)
        self.manifest["failures"] |= {} if failure is None else {run.name: failure}
        self._save()

    def _save(self) -> None:
        RunFolder(self.path).write(MANIFEST, self.manifest)
