"""Messages and progress. Both go to standard error, which leaves standard output to results."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from rich.console import Console
from rich.progress import track

from roadrisk.core.errors import for_caller

T = TypeVar("T")
R = TypeVar("R")
LOG_EVERY_S = 15

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def is_main_process() -> bool:
    """False in every process of a distributed run but the first."""
    ranks = (os.environ.get(key) for key in ("RANK", "LOCAL_RANK", "SLURM_PROCID"))
    return next((rank for rank in ranks if rank is not None), "0") == "0"


def say(message: str, style: str | None = None) -> None:
    if is_main_process():
        console.print(for_caller(message), style=style)


def cores() -> int:
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def with_progress(results: Iterable[R], total: int, label: str) -> Iterator[R]:
    """With a progress bar in a terminal, and an occasional line in a log."""
    bar, logged = console.is_terminal and is_main_process(), time.monotonic()
    for done, result in enumerate(track(results, label, total, console=console, transient=True, disable=not bar), 1):
        yield result
        if not bar and time.monotonic() - logged > LOG_EVERY_S:
            say(f"{label}: {done} of {total}")
            logged = time.monotonic()


def in_parallel(work: Callable[[T], R], items: Sequence[T], label: str) -> Iterator[R]:
    """`map` on a thread per core."""
    pool = ThreadPoolExecutor(cores())
    try:
        yield from with_progress(pool.map(work, items), len(items), label)
    finally:
        pool.shutdown(cancel_futures=True)
