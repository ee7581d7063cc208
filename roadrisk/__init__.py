"""Accident anticipation from dashcam video, and injury severity from crash records."""

import os
from typing import Any

from roadrisk.core.errors import UserError

__all__ = ["UserError", "load"]
__version__ = "0.1.0"


def load(run: str | os.PathLike[str]) -> Any:
    """The model of a run or a checkpoint, with `predict`, and for video `stream`. See docs/predicting.md."""
    from roadrisk.inference.loading import predictor

    return predictor(run)
