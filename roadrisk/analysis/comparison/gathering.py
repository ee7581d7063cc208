"""From folders to variants, each with its repeats."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from roadrisk.analysis.comparison.runs import Run
from roadrisk.analysis.sweeps.definition import PaperTable
from roadrisk.analysis.sweeps.folder import MANIFEST, SweepFolder, finished
from roadrisk.core.errors import UserError
from roadrisk.experiments.config import as_text

MOST_IN_A_LABEL = 3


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
