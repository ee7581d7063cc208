"""Lightning callbacks. They read what a model has scored, and report it."""

from pkgutil import resolve_name
from typing import Any

FILES = {"AnticipationMetrics": "metrics", "SeverityMetrics": "metrics", "PredictionsWriter": "predictions"}
FILES |= {"History": "history", "Saliency": "saliency"}


def __getattr__(name: str) -> Any:
    if name not in FILES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{FILES[name]}:{name}")
