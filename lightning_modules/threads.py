"""Torch's CPU threads while a Trainer works on a model.

Between operations they spin, which makes a lone training a tenth faster, and two on the same cores many times slower.
OpenMP reads how long to spin only once, at import. But it all but stops whenever it has more threads than cores, so a
spare team of sleeping threads turns the spinning off, and changes no result.
"""

from contextlib import ExitStack
from pathlib import Path
from threading import Event, Thread
from typing import Any

import lightning as L
import torch

WAITS = Path("/proc/self/schedstat")  # Linux's count of the nanoseconds that this process ran, and waited for a core.
EVERY_S, CROWDED = 0.5, 0.15  # How often to look, and the share of that time from which waiting means company.


def _waited_s() -> float:
    return int(WAITS.read_text().split()[1]) / 1e9


def _spare_team(done: Event) -> None:
    """Each thread that runs a parallel operation has a team of its own, until it ends."""
    torch.ones(2**20).add_(1)
    while _crowded(done):
        pass


def _crowded(done: Event) -> bool:
    before = _waited_s()
    return not done.wait(EVERY_S) and _waited_s() - before > CROWDED * EVERY_S


def _watch(done: Event) -> None:
    while not done.is_set():
        if _crowded(done):
            (team := Thread(target=_spare_team, args=(done,), daemon=True)).start()
            team.join()


class Threads(L.Callback):
    """Torch has the number of threads that suits the model, and they do not spin while others need the cores."""

    def setup(self, trainer: L.Trainer, pl_module: Any, stage: str) -> None:
        self.held = ExitStack()
        self.held.enter_context(pl_module.threads())
        if torch.get_num_threads() > 1 and WAITS.exists():
            Thread(target=_watch, args=(done := Event(),), daemon=True).start()
            self.held.callback(done.set)

    def teardown(self, trainer: L.Trainer, pl_module: Any, stage: str) -> None:
        vars(self).pop("held", ExitStack()).close()

    def on_exception(self, trainer: L.Trainer, pl_module: Any, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "")
        pl_module.teardown("")
