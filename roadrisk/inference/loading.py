"""From a run's folder to the predictor of its job. Each job's code is imported when it is needed."""

import os
from pathlib import Path
from typing import Any

from roadrisk.core.errors import UserError
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.lightning_modules import find_model


def task_of(run: RunFolder) -> str:
    return find_model(run.config()["architecture"]).task


def predictor(path: str | os.PathLike[str]) -> Any:
    run = RunFolder(Path(path).expanduser())
    if (task := task_of(run)) == "anticipation":
        from roadrisk.inference.video.predictor import VideoPredictor

        return VideoPredictor(run)
    if task == "severity":
        from roadrisk.inference.severity import SeverityPredictor

        return SeverityPredictor(run)
    raise UserError(f"{run.path}: words alerts, and scores nothing. Give it to a video run as --geo.language_model.")
