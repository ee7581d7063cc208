"""The best and the last checkpoint, and going on from the last."""

import math
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.callbacks import Checkpoint

from roadrisk.callbacks.collector import gather
from roadrisk.callbacks.history import History

BEST, LAST = "best.ckpt", "last.ckpt"


def _random_state(device: torch.device) -> list[torch.Tensor]:
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state(device)] if device.type == "cuda" else [])]


class Progress(Checkpoint):
    """`last` is written between epochs, when the schedule has stepped too, so training goes on as if never stopped.

    Lightning's own resuming would skip a plateau schedule's step and the state of the random numbers, and forget
    the best score of a run that has been moved.
    """

    def __init__(self, folder: Path, history: History, last: dict[str, Any] | None) -> None:
        self.folder, self.history, self.last = folder, history, last
        self.best: float | None = last["progress"]["best"] if last else None
        self.done = False

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        self.folder = trainer.strategy.broadcast(self.folder)  # Without --out, each process has made up a name.
        if self.last and stage == "fit":
            epochs, steps = trainer.fit_loop.epoch_progress, trainer.fit_loop.epoch_loop.automatic_optimization
            epochs.current.processed = epochs.current.completed = self.last["epoch"]
            steps.optim_progress.optimizer.step.total.completed = self.last["global_step"]

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self.first_epoch = trainer.current_epoch
        if not (last := self.last):
            return
        trainer.strategy.load_optimizer_state_dict(last)
        for config, state in zip(trainer.lr_scheduler_configs, last["lr_schedulers"], strict=True):
            config.scheduler.load_state_dict(state)
        if scaler := last.get(type(trainer.precision_plugin).__qualname__):
            trainer.precision_plugin.load_state_dict(scaler)
        for callback in trainer.callbacks:
            if state := last["callbacks"].get(callback.state_key):
                callback.load_state_dict(state)
        states = last["progress"]["random"]
        on_cpu, *on_gpu = states[trainer.global_rank % len(states)]
        torch.set_rng_state(on_cpu)
        if on_gpu and module.device.type == "cuda":
            torch.cuda.set_rng_state(on_gpu[0], module.device)
        self.last = None

    def on_train_epoch_start(self, trainer: Any, module: Any) -> None:
        if trainer.current_epoch > self.first_epoch:
            trainer.save_checkpoint(self.folder / LAST, weights_only=False)

    def on_train_end(self, trainer: Any, module: Any) -> None:
        self.done = True
        trainer.save_checkpoint(self.folder / LAST, weights_only=False)

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        if trainer.sanity_checking:
            return
        score = float(trainer.callback_metrics[module.monitor]) * (-1 if module.monitor_mode == "min" else 1)
        if module.keep == "last" or score > (-math.inf if self.best is None else self.best):
            self.best = score
            trainer.save_checkpoint(self.folder / BEST, weights_only=True)

    def on_save_checkpoint(self, trainer: Any, module: Any, checkpoint: dict[str, Any]) -> None:
        random = gather([_random_state(trainer.strategy.root_device)])
        checkpoint["progress"] = {"done": self.done, "best": self.best, "history": self.history.rows, "random": random}
