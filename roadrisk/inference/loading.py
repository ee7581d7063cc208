"""From a run's folder, or a checkpoint, to the predictor of its job. Each job's code is imported when it is needed."""

import os
from pathlib import Path
from typing import Any

from roadrisk.core.errors import UserError
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.lightning_modules import checkpoints, find_model


class SavedModel(RunFolder):
    """A checkpoint file, in the place of a run."""

    finished = True

    def config(self) -> dict[str, Any]:
        checkpoint = checkpoints.read(self.path)
        fitted_with = (state for state in checkpoint.values() if isinstance(state, dict) and "dataset" in state)
        architecture = {"architecture": checkpoint["roadrisk"]["architecture"]}
        return architecture | next(fitted_with, {"dataset": "table", "data": {}})

    def best_checkpoints(self) -> list[Path]:
        return [self.path]


def task_of(run: RunFolder) -> str:
    return find_model(run.config()["architecture"]).task


def predictor(path: str | os.PathLike[str]) -> Any:
    place = Path(path).expanduser()
    run = SavedModel(place) if place.is_file() else RunFolder(place)
    if (task := task_of(run)) == "anticipation":
        from roadrisk.inference.video.predictor import VideoPredictor

        return VideoPredictor(run)
    if task == "severity":
        from roadrisk.inference.severity import SeverityPredictor

        return SeverityPredictor(run)
    raise UserError(f"{run.path}: words alerts, and scores nothing. Give it to a video run as --geo.language_model.")
