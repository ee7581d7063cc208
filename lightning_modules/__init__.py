"""The models: a folder for each paper or model of ours, and a file for each baseline.

Each is imported from here by its class's name, such as `EAR` or `RandomForest`, and loaded only then.
"""

from typing import TYPE_CHECKING, Any

from roadrisk.core.registry import find_class, public_names

if TYPE_CHECKING:
    from roadrisk.lightning_modules.base import Module

# Each architecture's name in a recipe, and its Python module.
MODELS = public_names([__name__, "roadrisk.alerts"], "*/module.py") | public_names([f"{__name__}.baselines"])


def find_model(architecture: str) -> type["Module"]:
    from roadrisk.lightning_modules.base import Module

    return find_class("architecture", architecture, Module, MODELS)


def __getattr__(name: str) -> Any:
    for architecture in MODELS:
        if name[0].isupper() and name.lower() == architecture.replace("-", ""):
            return find_model(architecture)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
