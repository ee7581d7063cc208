"""Finding a dataset's or a model's class from its public name."""

import importlib
import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from roadrisk.core.errors import UserError, suggest

T = TypeVar("T")


def public_names(packages: Sequence[str], pattern: str = "[!_]*.py") -> dict[str, str]:
    """The modules of those packages that match the pattern, by their file's or their folder's name with hyphens."""
    return {
        parts[0].replace("_", "-"): ".".join([package, *parts])
        for package in packages
        for folder in importlib.import_module(package).__path__
        for parts in sorted(path.relative_to(folder).with_suffix("").parts for path in Path(folder).glob(pattern))
    }


def find_class(flag: str, name: str, base: type[T], known: Mapping[str, str]) -> type[T]:
    """The subclass of `base` in the module that is known by that name, or a user's `module.Class`."""
    if "." in name:
        module_name, _, class_name = name.rpartition(".")
        try:
            found = getattr(importlib.import_module(module_name), class_name)
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise UserError(f"{flag} {name}: cannot import it ({error}). Is it on PYTHONPATH?") from error
        if not (inspect.isclass(found) and issubclass(found, base)):
            raise UserError(f"{flag} {name}: not a subclass of {base.__name__}.")
        return found
    if name not in known:
        raise UserError(f"{flag} {name}: unknown. {suggest(name, known)}")
    module = importlib.import_module(known[name])
    classes = (c for _, c in inspect.getmembers(module, inspect.isclass) if c.__module__ == module.__name__)
    return next(c for c in classes if issubclass(c, base))
