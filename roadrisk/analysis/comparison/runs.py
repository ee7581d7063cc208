"""Finished runs as a comparison reads them, sorted into variants with their repeats."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from roadrisk.analysis.sweeps.definition import PaperTable
from roadrisk.analysis.sweeps.folder import MANIFEST, SweepFolder, finished
from roadrisk.core.arrays import Floats
from roadrisk.core.errors import UserError
from roadrisk.experiments.config import as_text, decisive
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.metrics.anticipation import Anticipation, Frames
from roadrisk.metrics.layout import FORMAT
from roadrisk.metrics.severity import Rows, Severity

# For each task, the columns that name a row, and those that give its truth.
IDENTITY = {"anticipation": (["sample", "time_s"], ["accident_s", "onset_s"]), "severity": (["id"], ["label"])}
# The papers' severity figures that are ours, taken of the likeliest class.
OF_THE_LIKELIEST = {"paper.accuracy": "accuracy", "paper.recall": "balanced_accuracy", "paper.f1": "macro_f1"}

MOST_IN_A_LABEL = 3


def _numbers(section: dict[str, Any] | None, prefix: str = "") -> dict[str, float | None]:
    return {prefix + key: value for key, value in (section or {}).items() if not isinstance(value, dict)}


class Run:
    def __init__(self, path: Path) -> None:
        self.path, self.config = path, RunFolder(path).config()
        self.options, self.seed = decisive(self.config), self.config.get("seed", 0)
        if not ((path / "metrics.json").is_file() and (path / "predictions.parquet").is_file()):
            raise UserError(f"{path}: lacks metrics.json or predictions.parquet. Did the run finish?")
        try:
            self.metrics = metrics = json.loads((path / "metrics.json").read_bytes())
            if metrics["format"] > FORMAT:
                raise UserError(f"{path}: written by a newer roadrisk. Upgrade to open it.")
            self.split, self.about = metrics["split"], metrics["provenance"]
            self.counts, self.findings = metrics["counts"][self.split], (metrics.get("fitting") or [{}])[0]
            self.figures = _numbers(metrics[self.split]) | _numbers(metrics["paper"], "paper.")
            self.figures |= _numbers(metrics.get("cost"), "cost.")
            if sizes := self.findings.get("sizes"):
                self.figures["train_accuracy"] = sizes[-1]["train_accuracy"]
            if search := self.findings.get("kernel_search"):
                self.figures["kernel_mape"] = min(row["mape"] for row in search["results"])
            self.controls = {
                name: _numbers(figures) | _numbers(metrics["paper"]["controls"].get(name), "paper.")
                for name, figures in metrics["controls"].items()
            }
            self.task = "anticipation" if "risk" in self._predictions.collect_schema() else "severity"
            self.test_data = hashlib.sha256(self.truth().write_csv().encode()).hexdigest()
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, pl.exceptions.PolarsError) as error:
            raise UserError(f"{path}: its results are damaged, or not of a video or severity model.") from error

    @property
    def _predictions(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.path / "predictions.parquet", glob=False).filter(split=self.split)

    def table(self) -> pl.DataFrame:
        return self._predictions.collect()

    def truth(self) -> pl.DataFrame:
        """The test data without the scores."""
        key, labels = IDENTITY[self.task]
        rows = self._predictions.select(*key, *labels, "group")
        return rows.with_columns(pl.col(pl.Float64).round(4)).sort(key).collect()

    @cached_property
    def groups(self) -> pl.Series:
        """In the order of the scorer's weights."""
        return self._predictions.select(pl.col("group").unique().sort()).collect().to_series()

    @cached_property
    def history(self) -> pl.DataFrame | None:
        path = self.path / "history.parquet"
        return pl.read_parquet(path, glob=False) if path.is_file() else None

    def cases(self, metric: str) -> int:
        """How many groups a figure rests on."""
        if self.task == "anticipation":
            return self.counts["groups_with_matched_accidents" if metric == "auc_matched" else "groups_with_accidents"]
        return self._rarest

    @cached_property
    def _rarest(self) -> int:
        groups = self._predictions.group_by("label").agg(pl.col("group").n_unique()).collect()["group"]
        return min(groups.to_list()) if len(groups) == len(self.counts["classes"]) else 0

    def scorer(self, metrics: list[str]) -> Callable[[Floats], dict[str, Floats]]:
        """At least those figures, from weights of the groups."""
        if self.task == "anticipation":
            frames = Frames(self.table())
            return Anticipation(frames, frames.column("risk"), frames.column("threshold"))
        rows = Rows(self.table())
        model = Severity(rows, rows.probabilities, rows.predicted)
        if not OF_THE_LIKELIEST.keys() & set(metrics):
            return model
        likeliest = Severity(rows, rows.probabilities, np.argmax(rows.probabilities, axis=1))

        def both(weights: Floats) -> dict[str, Floats]:
            figures = likeliest(weights)
            return model(weights) | {theirs: figures[ours] for theirs, ours in OF_THE_LIKELIEST.items()}

        return both


def why_unpaired(run: Run, other: Run) -> str:
    """How the test data of two runs differs."""
    (key, labels), ours, theirs = IDENTITY[run.task], run.truth(), other.truth()
    shared, unit = ours.join(theirs, key, suffix=" there"), "frames" if run.task == "anticipation" else "rows"
    if not len(shared) == len(ours) == len(theirs):
        cause = f"they were tested on other {unit} ({len(ours):,} and {len(theirs):,}, with {len(shared):,} in common)"
    else:
        changed = shared.filter(pl.any_horizontal(pl.col(c).ne_missing(pl.col(f"{c} there")) for c in labels))
        cause = f"the same {unit} are in other groups"
        if len(changed):
            cause = f"{len(changed):,} of their {len(ours):,} {unit} have other labels, such as {changed[key[0]][0]}"
    own, others = (one.options | {"seed": one.seed} for one in (run, other))
    keys = [k for k, v in own.items() if not k.startswith(("model.", "trainer.", "arch")) and others.get(k, v) != v]
    return f"{run.path} and {other.path}: {cause}." + (f" They differ in {', '.join(keys[:6])}." if keys else "")


@dataclass
class Missing:
    """A run of a sweep that has no results."""

    label: str
    seed: int
    failure: str | None


@dataclass
class Study:
    name: str
    variants: dict[str, list[Run]]
    against: str
    # A sweep shows variants that cannot be paired without a test, since its runs have cost time already.
    must_pair: bool = True
    metrics: list[str] = field(default_factory=list)
    tables: list[PaperTable] = field(default_factory=list)
    missing: list[Missing] = field(default_factory=list)

    @property
    def runs(self) -> list[Run]:
        return [run for runs in self.variants.values() for run in runs]

    @property
    def task(self) -> str:
        return self.runs[0].task


def of_sweep(folder: SweepFolder) -> Study:
    plan = folder.manifest
    variants = {label: [Run(path) for path in folder.finished_runs(label)] for label in plan["variants"]}
    if not any(variants.values()):
        raise UserError(f"{folder.path}: none of its runs has finished.")
    missing = [
        Missing(label, seed, plan["failures"].get(run.name))
        for label in variants
        for seed in plan["seeds"]
        if not finished(run := folder.run(label, seed))
    ]
    tables = [PaperTable(**table) for table in plan["tables"]]
    return Study(plan["name"], variants, plan["against"], False, plan["metrics"], tables, missing)


def differing(runs: Sequence[Run]) -> list[str]:
    """The options in which these runs differ, of those that more than one has."""
    values: dict[str, set[str]] = {}
    for run in runs:
        for key, value in run.options.items():
            values.setdefault(key, set()).add(as_text(value))
    return [key for key, found in values.items() if len(found) > 1]


def _labels(firsts: Sequence[Run]) -> list[str]:
    """The recipe, with what sets a variant apart from others of that recipe; failing that, its folder."""
    labels = []
    for run in firsts:
        keys = [k for k in differing([o for o in firsts if o.config["name"] == run.config["name"]]) if k in run.options]
        apart = [f"{key}={as_text(run.options[key])}" for key in keys]
        labels.append(", ".join([str(run.config["name"]), *apart]) if len(keys) <= MOST_IN_A_LABEL else str(run.path))
    counts = Counter(labels)
    return [label if counts[label] == 1 else str(run.path) for label, run in zip(labels, firsts, strict=True)]


def gather(paths: Sequence[Path]) -> Study:
    """Runs that differ in their seed alone are repeats. The first run's variant is the reference."""
    found: dict[Path, Run] = {}
    for path in paths:
        if (path / MANIFEST).is_file():
            sweep = of_sweep(SweepFolder(path).load())
            if len(paths) == 1:
                return sweep
            found |= {run.path.resolve(): run for run in (*sweep.variants[sweep.against], *sweep.runs)}
        else:
            found[path.resolve()] = Run(path)
    repeats: dict[tuple[str, int], list[Run]] = {}
    first, seen = next(iter(found.values())), Counter[tuple[str, int]]()
    for run in found.values():
        if run.task != first.task:
            raise UserError(f"{first.path} and {run.path}: one is of video and one of records. Their test data differ.")
        options = as_text([sorted(run.options.items()), run.about.get("training")])
        # With the same seed too, a run is no fresh repeat: it is a copy, or a test of another model.
        seen[options, run.seed] += 1
        repeats.setdefault((options, seen[options, run.seed]), []).append(run)
    labels = _labels([runs[0] for runs in repeats.values()])
    return Study("Comparison", dict(zip(labels, repeats.values(), strict=True)), labels[0])
