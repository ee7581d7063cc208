"""The predictions table in a file, which `roadrisk score` makes a report of."""

import os
from pathlib import Path
from typing import Any

import lightning as L

from roadrisk.core.files import atomic


class PredictionsWriter(L.Callback):
    """Each test or prediction writes the rows of all processes to that Parquet file."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()

    def on_test_epoch_end(self, trainer: L.Trainer, pl_module: Any) -> None:
        table = pl_module.predictions()
        if trainer.is_global_zero:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with atomic(self.path) as partial:
                table.write_parquet(partial)

    on_predict_epoch_end = on_test_epoch_end
