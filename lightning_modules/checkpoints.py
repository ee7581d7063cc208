"""Building a model from its public name, and from a checkpoint. Loading runs no code from the file."""

import io
import os
import pickle
from pathlib import Path
from typing import Any

import torch

from roadrisk.core.errors import UserError
from roadrisk.core.files import atomic
from roadrisk.core.registry import find_class, public_names
from roadrisk.lightning_modules.base import Module

FORMAT = 1
MODELS = public_names(["roadrisk.lightning_modules", "roadrisk.alerts"], "*/module.py")
MODELS |= public_names(["roadrisk.lightning_modules.baselines"])


def find_model(architecture: str) -> type[Module]:
    return find_class("architecture", architecture, Module, MODELS)


def build(architecture: str, options: dict[str, Any], inputs: Any, start: dict[str, Any] | None = None) -> Any:
    """A new model, or one with the weights and the history of the checkpoint `start`."""
    # By convention the option `pretrained` only fetches weights, which a checkpoint would replace.
    fetch: dict[str, Any] = {"pretrained": False} if start and "pretrained" in options else {}
    module = find_model(architecture)(inputs, **options | fetch)
    module.check_parts()
    module.card = {"format": FORMAT, "architecture": architecture, "options": options, "inputs": inputs.plain()}
    # `seen` and `origins` say which data must not be used to test these weights.
    module.card |= {key: list(start["roadrisk"][key]) if start else [] for key in ("seen", "origins")}
    if start:
        try:
            module.load_state_dict(start["state_dict"])
        except RuntimeError as error:
            old = start["roadrisk"]["options"] | start["roadrisk"]["inputs"]
            changed = [f"{k} was {old[k]}" for k, v in (options | inputs.plain()).items() if old.get(k, v) != v]
            raise UserError(f"The checkpoint's weights do not fit this model. There, {', '.join(changed)}.") from error
    return module


def write(path: Path, checkpoint: dict[str, Any]) -> None:
    """Whole or not at all. Through memory, since torch's own writer does not say that the disk is full."""
    torch.save(checkpoint, buffer := io.BytesIO())
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as partial, partial.open("wb") as file:
        file.write(buffer.getbuffer())
        file.flush()
        os.fsync(file.fileno())


def read(path: Path) -> dict[str, Any]:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        version = checkpoint["roadrisk"]["format"]
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError) as error:
        raise UserError(f"{path}: damaged, or not a roadrisk checkpoint.") from error
    if version > FORMAT:
        raise UserError(f"{path}: written by a newer roadrisk (format {version}). Upgrade to open it.")
    return checkpoint


def load(path: Path) -> Any:
    """The trained model, ready to score."""
    checkpoint = read(path)
    card = checkpoint["roadrisk"]
    inputs = find_model(card["architecture"]).Inputs.from_plain(card["inputs"])
    module = build(card["architecture"], card["options"], inputs, checkpoint)
    for name in module.FITTED:
        setattr(module, name, card["fitted"][name])
    return module.eval()
