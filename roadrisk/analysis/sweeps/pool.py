"""A worker process per device. Each imports the libraries once, and takes the next job when it is free."""

import gc
import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from multiprocessing.connection import Connection, wait

from roadrisk.analysis.sweeps.jobs import Job, Result, Task, do
from roadrisk.core.console import cores, say
from roadrisk.core.errors import UserError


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
