"""A sweep's runs, and doing them one after another in this process."""

import gc
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from roadrisk.analysis.sweeps.folder import SweepFolder, clear, finished
from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.experiments.config import Config, as_text, decisive

# Options that leave training and validation as they are. Text and gaze do not: validation picks the checkpoint.
AT_TEST_TIME = ("data.frame_drop",)


@dataclass
class Task:
    title: str
    config: Config
    out: Path
    model_of: Path | None  # The run whose models are only tested again.

    @property
    def log(self) -> Path:
        return self.out.parents[1] / "logs" / f"{self.out.name}.log"


@dataclass
class Result:
    task: Task
    seconds: float
    failure: str | None


Job = list[Task]  # Runs that share their training.


def jobs_left(folder: SweepFolder, configs: Mapping[str, Config], seeds: Sequence[int]) -> list[Job]:
    """Seed by seed, so that a sweep that is stopped has pairs to compare."""
    alike: dict[str, list[str]] = {}
    for label, config in configs.items():
        training = {key: value for key, value in decisive(config.plain()).items() if key not in AT_TEST_TIME}
        alike.setdefault(as_text(training), []).append(label)
    jobs = []
    for seed in seeds:
        for labels in alike.values():
            runs, job = {label: folder.run(label, seed) for label in labels}, []
            trained = next((run for run in runs.values() if finished(run) and any(run.rglob("best.ckpt"))), None)
            for label, run in runs.items():
                if not finished(run):
                    job.append(Task(f"{label}, seed {seed}", replace(configs[label], seed=seed), run, trained))
                    trained = trained or run
            jobs += [job] if job else []
    # A run that took the whole process down, for want of memory say, must not block the others each time.
    return sorted(jobs, key=lambda job: job[0].log.exists())


def _do(task: Task, wandb: Any) -> None:
    from roadrisk.experiments.run import train  # A worker imports torch only once it has its device.

    if not (resume := task.model_of is None and any(task.out.rglob("last.ckpt"))):
        clear(task.out)
    if task.model_of is None:
        train(task.config, task.out, wandb, resume=resume)
    elif finished(task.model_of):
        from roadrisk.analysis.sweeps.retesting import retest

        retest(task.model_of, task.config, task.out, wandb)
    else:
        raise UserError(f"It shares the training of {task.model_of.name}, which failed.")


def do(task: Task, wandb: str, *, quietly: bool) -> Result:
    """A run's tables go to its log, and `quietly` its progress too."""
    started, failure = time.perf_counter(), None
    task.log.parent.mkdir(exist_ok=True)
    with (
        task.log.open("a", buffering=1, encoding="utf-8") as log,
        redirect_stdout(log),
        redirect_stderr(log) if quietly else nullcontext(),
    ):
        try:
            _do(task, wandb)
        except SystemExit as stop:  # Lightning's answer to Ctrl-C and SIGTERM.
            raise KeyboardInterrupt from stop
        except Exception as error:
            traceback.print_exc(file=log)
            failure = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    gc.collect()  # A trainer and its model refer to each other, and would stay on the GPU.
    return Result(task, time.perf_counter() - started, failure)


def one_by_one(jobs: Sequence[Job], wandb: str) -> Iterator[Result]:
    gc.freeze()  # Or each collection would walk through all that the libraries hold, for half a second.
    for task in (task for job in jobs for task in job):
        say(f"\n{task.title}", "bold")
        yield do(task, wandb, quietly=False)
