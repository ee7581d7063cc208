"""Timing a whole process."""

import os
import subprocess
import sys
import time
from pathlib import Path


def timed(*arguments: str | Path) -> tuple[float, float]:
    """Seconds and peak gigabytes of Python with those arguments. The peak is at least this process's own."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert process.stderr is not None
    errors = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(errors.decode())
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9
