"""A run's two checkpoints. ModelCheckpoint would store its folder in them, and a run can be moved."""

from pathlib import Path
from typing import Any

from lightning.pytorch.callbacks import Checkpoint

from roadrisk.lightning_modules.checkpoints import BEST, LAST


class RunCheckpoints(Checkpoint):
    """`last` after every epoch, and `best` whenever the model has a new epoch to keep and is whole."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.stopped = folder, False

    def state_dict(self) -> dict[str, Any]:
        return {"stopped": self.stopped}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.stopped = state_dict["stopped"]

    def setup(self, trainer: Any, module: Any, stage: str) -> None:
        self.folder = trainer.strategy.broadcast(self.folder)  # Without --out, each process has made up a name.

    def on_fit_start(self, trainer: Any, module: Any) -> None:
        trainer.should_stop = self.stopped

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        if not (trainer.sanity_checking or module.STAGED) and module.best["step"] == trainer.global_step:
            trainer.save_checkpoint(self.folder / BEST, weights_only=True)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        self.stopped = trainer.should_stop
        if module.DESCENDS:
            trainer.save_checkpoint(self.folder / LAST, weights_only=False)
