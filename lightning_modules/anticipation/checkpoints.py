"""Building a model from its public name, and from a checkpoint. Loading runs no code from the file."""

import pickle
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from datamodules.errors import UserError
from datamodules.registry import find_class
from datamodules.video.source import FrameSpec
from lightning_modules.anticipation.base import AnticipationModule

FORMAT = 1
MODELS = "lightning_modules.anticipation"


def find_model(architecture: str) -> type[AnticipationModule]:
    return find_class("architecture", architecture, AnticipationModule, MODELS, "module")


def build(
    architecture: str, options: dict[str, Any], frames: FrameSpec, start: dict[str, Any] | None = None
) -> AnticipationModule:
    """A new model, or one with the weights and the history of the checkpoint `start`."""
    # By convention the option `pretrained` only fetches weights, which a checkpoint would replace.
    fetch: dict[str, Any] = {"pretrained": False} if start and "pretrained" in options else {}
    module = find_model(architecture)(frames, **options | fetch)
    module.card = {"format": FORMAT, "architecture": architecture, "options": options, "frames": asdict(frames)}
    # `seen` and `origins` say which footage must not be used to test these weights.
    module.card |= {key: list(start["roadrisk"][key]) if start else [] for key in ("seen", "origins")}
    if start:
        try:
            module.load_state_dict(start["state_dict"])
        except RuntimeError as error:
            old = start["roadrisk"]["options"] | start["roadrisk"]["frames"]
            changed = [f"{k} was {old[k]}" for k, v in (options | asdict(frames)).items() if old.get(k, v) != v]
            raise UserError(f"The checkpoint's weights do not fit this model. There, {', '.join(changed)}.") from error
    return module


def read(path: Path) -> dict[str, Any]:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        version = checkpoint["roadrisk"]["format"]
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError) as error:
        raise UserError(f"{path}: damaged, or not a roadrisk checkpoint.") from error
    if version > FORMAT:
        raise UserError(f"{path}: written by a newer roadrisk (format {version}). Upgrade to open it.")
    return checkpoint


def load(path: Path) -> AnticipationModule:
    """The trained model, ready to score."""
    checkpoint = read(path)
    card = checkpoint["roadrisk"]
    module = build(card["architecture"], card["options"], FrameSpec(**card["frames"]), checkpoint)
    module.threshold = card["threshold"]
    return module.eval()
