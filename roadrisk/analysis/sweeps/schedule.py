"""`roadrisk sweep`: check every variant, run what is left, and compare."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from roadrisk.analysis.comparison.contrasts import check_figures
from roadrisk.analysis.comparison.report import publish
from roadrisk.analysis.comparison.runs import of_sweep
from roadrisk.analysis.sweeps.definition import Sweep
from roadrisk.analysis.sweeps.folder import SweepFolder
from roadrisk.analysis.sweeps.jobs import Seat, jobs_left, one_by_one, seats, spread
from roadrisk.core.console import say, with_progress
from roadrisk.core.errors import UserError
from roadrisk.datamodules.source import find_source
from roadrisk.experiments.config import Config, as_text, decisive
from roadrisk.experiments.hardware import devices_of
from roadrisk.experiments.task import task_of

GROUP = "WANDB_RUN_GROUP"


def _content(data: Any) -> str:
    if data.SOURCE.task == "severity":
        return data.records.rows.sort("id").write_csv()
    videos = ((video.record, video.digest) for video in data.corpus.videos)
    return as_text(sorted((r.name, digest, r.text, repr(r.parts or r.events)) for r, digest in videos))


def check(configs: Mapping[str, Config], seeds: Sequence[int]) -> dict[str, str]:
    """Refuse whatever a run would, build the caches that the runs share, and give a digest of each variant's data.

    Variants with the same data options read and split it once.
    """
    tasks = {find_source(config.dataset).task for config in configs.values()}
    if len(tasks) > 1 or not tasks <= {"anticipation", "severity"}:
        raise UserError(f"A sweep compares video models or severity models. This one has: {', '.join(sorted(tasks))}.")
    data_of = {label: as_text([c.dataset, c.folds, c.plain()["data"]]) for label, c in configs.items()}
    digests: dict[str, str] = {}
    for label in with_progress(sorted(configs, key=data_of.__getitem__), len(configs), "Checking the variants"):
        try:
            task = task_of(configs[label])
            if data_of[label] not in digests:
                task.data.serve(task.new_model(task.data) if task.config.init or task.MODEL_FIRST else None)
                for seed in seeds:
                    task.data.seed = seed
                    data = task.data.folds(task.config.folds)[0]
                digests[data_of[label]] = hashlib.sha256(_content(data).encode()).hexdigest()
            task.check(task.new_model(data), data)
        except UserError as error:
            raise UserError(f"{label}: {error}") from error
    return {label: digests[options] for label, options in data_of.items()}


def _share_out(configs: Mapping[str, Config]) -> tuple[dict[str, Config], list[Seat]]:
    """Each run gets one of the devices that `train` would use together. With one device there are no workers."""
    trainers = [config.trainer for config in configs.values()]
    if any(options["num_nodes"] > 1 for options in trainers) or int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UserError("A sweep runs on one machine, and starts its own processes. Start it without a launcher.")
    if len(places := {tuple(devices_of(options)) for options in trainers}) > 1:
        raise UserError("The variants ask for different devices. Give --trainer.accelerator and --trainer.devices.")
    place = places.pop()
    kind, devices = place[0].type, [device.index if device.index is not None else n for n, device in enumerate(place)]
    if len(devices) == 1:
        return dict(configs), []
    alone = {"devices": 1, "strategy": "auto"}
    return {k: replace(c, trainer=c.trainer | alone) for k, c in configs.items()}, seats(kind, devices, os.environ)


def _default_folder(sweep: Sweep, configs: Mapping[str, Config], data: Mapping[str, str]) -> Path:
    """The same for the same options and data, so that the same command goes on where it stopped."""
    content = as_text([[label, decisive(config.plain()), data[label]] for label, config in configs.items()])
    dataset = configs[str(sweep.against)].dataset
    return Path("runs", f"sweep-{sweep.name}-{dataset}-{hashlib.sha256(content.encode()).hexdigest()[:8]}")


@contextmanager
def _grouped(name: str) -> Iterator[None]:
    """W&B reads its group from the environment. A user's own stays."""
    theirs = GROUP in os.environ
    os.environ.setdefault(GROUP, name[-128:])
    try:
        yield
    finally:
        if not theirs:
            del os.environ[GROUP]


def run_sweep(
    sweep: Sweep, configs: Mapping[str, Config], seeds: Sequence[int], out: Path | None, wandb: str, preload: str
) -> None:
    if out:
        SweepFolder(out.expanduser()).check_free()
    check_figures(find_source(configs[str(sweep.against)].dataset).task, sweep.metrics, sweep.tables)
    configs, places = _share_out(configs)
    data = check(configs, seeds)
    folder = SweepFolder(out.expanduser() if out else _default_folder(sweep, configs, data))
    folder.check_free()
    with folder.claimed(), _grouped(folder.path.resolve().name):
        folder.plan(sweep, configs, data, seeds)
        jobs, total, failures = jobs_left(folder, configs, seeds), len(configs) * len(seeds), []
        done = total - sum(map(len, jobs))
        skipped = f" {done} have finished before, and are skipped." if done else ""
        say(f"{total} run{'s' * (total > 1)} in {folder.path}.{skipped}", "bold")
        for result in spread(jobs, places, wandb, preload) if places else one_by_one(jobs, wandb):
            done, task = done + 1, result.task
            folder.record(task.out, result.failure)
            if result.failure is None:
                say(f"Run {done} of {total} ({task.title}) took {result.seconds:.1f} s.", "bold")
            else:
                failures.append(f"  {task.title}: {result.failure} See {task.log}")
                say(f"Run {done} of {total} ({task.title}) FAILED: {result.failure}", "bold red")
        if any(folder.finished_runs(label) for label in configs):
            publish(of_sweep(folder), folder.path)
    if failures:
        raise UserError("\n".join([f"{len(failures)} of {total} runs failed. Run again to retry them.", *failures]))
