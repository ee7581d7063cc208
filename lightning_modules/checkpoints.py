"""Checkpoint files. Loading runs no code from them, and brings those of earlier releases up to date."""

import io
import json
import os
import pickle
from pathlib import Path
from typing import Any

import torch

from roadrisk.core.errors import UserError
from roadrisk.core.files import atomic
from roadrisk.lightning_modules import find_model

FORMAT = 2
BEST, LAST = "best.ckpt", "last.ckpt"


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
        checkpoint["roadrisk"]["format"]
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError) as error:
        raise UserError(f"{path}: damaged, or not a roadrisk checkpoint.") from error
    upgrade(checkpoint, path)
    return checkpoint


def load(path: Path) -> Any:
    """The trained model, whatever its architecture."""
    checkpoint = read(path)
    return find_model(checkpoint["roadrisk"]["architecture"]).from_checkpoint(checkpoint)


def upgrade(checkpoint: dict[str, Any], path: Path) -> None:
    if (version := checkpoint["roadrisk"]["format"]) > FORMAT:
        raise UserError(f"{path}: written by a newer roadrisk (format {version}). Upgrade to open it.")
    if version == 1:
        _from_format_1(checkpoint, path)


def _from_format_1(checkpoint: dict[str, Any], path: Path) -> None:
    """Its last.ckpt was written as the next epoch began, and left the best epoch's weights to best.ckpt."""
    stored, progress = checkpoint["roadrisk"], checkpoint.pop("progress", {})
    stored |= {"format": 2, "earlier": [], "seed": None, "digest": ""}
    if "scale" in stored["fitted"]:
        findings, settled = json.loads(progress.get("found", "[{}, {}]"))
        stored["fitted"] |= {"finished": True, "findings": findings, "settled": settled}
    if progress:
        states = {"History": {"rows": progress["history"]}, "RunCheckpoints": {"stopped": progress["done"]}}
        checkpoint["callbacks"] = checkpoint.get("callbacks", {}) | states
    if "random" in progress:
        checkpoint["progress"] = {"random": progress["random"], "best": None}
        if progress["best"] is not None and path.name != BEST and path.with_name(BEST).exists():
            best = read(path.with_name(BEST))
            kept = {"step": best["global_step"], "weights": best["state_dict"], "fitted": best["roadrisk"]["fitted"]}
            checkpoint["progress"]["best"] = {"score": progress["best"]} | kept
        start_epoch(checkpoint, checkpoint["epoch"])


def start_epoch(checkpoint: dict[str, Any], epoch: int) -> None:
    """Have a fit go on from the start of that epoch, with the steps taken so far."""
    epochs = dict.fromkeys(["ready", "started", "processed", "completed"], epoch)
    kept = ("optim_progress", "epoch_loop.state_dict")
    steps = {key: state for key, state in checkpoint["loops"]["fit_loop"].items() if key.endswith(kept)}
    checkpoint["loops"]["fit_loop"] = steps | {"epoch_progress": {"total": epochs, "current": epochs}}
