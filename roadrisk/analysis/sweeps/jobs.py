"""A sweep's runs, done one after another in this process, or by a worker process per device.

A worker imports the libraries once, and takes the next job when it is free.
"""

import gc
import multiprocessing
import os
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, field, replace
from importlib import import_module
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from roadrisk.analysis.sweeps.folder import SweepFolder, clear, finished
from roadrisk.core.console import cores, say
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
        from roadrisk.analysis.sweeps.retest import retest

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


@dataclass
class Seat:
    """A worker's share of the machine."""

    name: str
    environment: dict[str, str]
    cores: list[int] = field(default_factory=list)


def seats(kind: str, devices: Sequence[int], environment: Mapping[str, str]) -> list[Seat]:
    """Each worker sees its own GPU alone, and has its own cores for threads and loaders."""
    allowed = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    threads = environment.get("OMP_NUM_THREADS", str(max(1, cores() // len(devices))))
    visible, result = environment.get("CUDA_VISIBLE_DEVICES"), []
    for number, device in enumerate(devices):
        gpu = {"CUDA_VISIBLE_DEVICES": visible.split(",")[device] if visible else str(device)} if kind == "cuda" else {}
        result.append(Seat(f"{kind}:{device}", gpu | {"OMP_NUM_THREADS": threads}, allowed[number :: len(devices)]))
    return result


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _serve(pipe: Connection, seat: Seat, wandb: str, preload: str) -> None:
    os.environ.update(seat.environment)  # Before torch is imported.
    multiprocessing.set_start_method(None, force=True)  # Or its loaders would be spawned too, and import all again.
    if seat.cores:
        os.sched_setaffinity(0, seat.cores)
    UserError.names_flags = True
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(EOFError, KeyboardInterrupt):
        import_module(preload)
        gc.freeze()
        while task := pipe.recv():
            pipe.send(do(task, wandb, quietly=True))


class Worker:
    def __init__(self, seat: Seat, wandb: str, preload: str) -> None:
        context = multiprocessing.get_context("spawn")
        self.seat, self.tasks = seat, deque[Task]()
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, seat, wandb, preload))
        self.process.start()
        theirs.close()

    def start_next(self) -> None:
        say(f"{self.tasks[0].title}: started on {self.seat.name}. Its log is {self.tasks[0].log}")
        with suppress(OSError):  # A worker that has died is noticed when its answer is due.
            self.pipe.send(self.tasks[0])

    def answer(self) -> Result:
        task = self.tasks.popleft()
        with suppress(EOFError, OSError):
            if self.pipe.poll():
                return self.pipe.recv()
        self.process.join()
        return Result(task, 0, f"Its process ended with status {self.process.exitcode}. Was memory short?")

    def stop(self) -> None:
        if self.tasks:
            self.process.kill()
        self.pipe.close()
        self.process.join()


def spread(jobs: Sequence[Job], places: Sequence[Seat], wandb: str, preload: str) -> Iterator[Result]:
    """`preload` is a module that each worker imports first. A worker that dies is replaced."""
    waiting, workers = deque(jobs), [Worker(seat, wandb, preload) for seat in places[: len(jobs)]]
    try:
        ready = list(workers)
        while True:
            for worker in ready:
                tasks = worker.tasks or deque(waiting.popleft() if waiting else [])
                if tasks and not worker.process.is_alive():
                    workers.remove(worker)
                    workers.append(worker := Worker(worker.seat, wandb, preload))
                worker.tasks = tasks
                if tasks:
                    worker.start_next()
            if not (busy := [worker for worker in workers if worker.tasks]):
                return
            # A dead worker's loaders can hold its pipe open, so its process is watched too.
            wait([worker.pipe for worker in busy], timeout=1)
            ready = [worker for worker in busy if worker.pipe.poll() or not worker.process.is_alive()]
            for worker in ready:
                yield worker.answer()
    finally:
        for worker in workers:
            worker.stop()
