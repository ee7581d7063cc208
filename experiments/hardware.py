"""A Lightning Trainer that suits the machine, and how a batch is divided on it."""

from datetime import timedelta
from pathlib import Path
from typing import Any

import lightning as L
import torch
from lightning.pytorch.callbacks import RichProgressBar
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from roadrisk.core.console import console, say
from roadrisk.core.errors import UserError, suggest
from roadrisk.experiments import launchers
from roadrisk.lightning_modules import checkpoints
from roadrisk.lightning_modules.devices import checked, has_bfloat16

WAIT_FOR_RANKS = timedelta(hours=12)  # They wait while the first builds a cache, or searches for trees.
PRESETS = {"dual-v100": "16-mixed", "dual-a6000": "bf16-mixed"}

# Trainer arguments that the run sets itself, and that are therefore no --trainer.* options.
MANAGED = {
    "accumulate_grad_batches",
    "barebones",
    "callbacks",
    "default_root_dir",
    "enable_checkpointing",
    "enable_model_summary",
    "fast_dev_run",
    "limit_predict_batches",
    "limit_test_batches",
    "logger",
    "model_registry",
    "overfit_batches",
    "plugins",
    "use_distributed_sampler",
}


def best_precision(device: torch.device, half_on_cpu: bool) -> str:
    """bfloat16 where the processor has instructions for it, and float16 on older GPUs such as the V100."""
    if device.type == "cuda":
        return "bf16-mixed" if has_bfloat16(device) else "16-mixed"
    return "bf16-mixed" if half_on_cpu and has_bfloat16(device) else "32-true"


def preset(name: str, recipe: dict[str, Any], accelerator: str | None) -> dict[str, dict[str, Any]]:
    """What that hardware changes in a recipe. The batch is its paper's."""
    if name not in PRESETS:
        raise UserError(f"--hardware {name}: unknown. {suggest(name, PRESETS)}")
    if accelerator != "cpu" and (found := torch.cuda.device_count()) < 2:
        raise UserError(f"--hardware {name}: needs two GPUs, and torch sees {found}. Without it, what is here is used.")
    paper = recipe["when"].get("paper", {}).get("data", {})
    trainer = {"accelerator": "gpu", "devices": 2, "strategy": "ddp", "precision": PRESETS[name]}
    return {"trainer": trainer, "data": {key: paper[key] for key in paper.keys() & {"batch_size"}}}


class _AtomicIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        checkpoints.write(Path(path), checkpoint)


def make_trainer(
    options: dict[str, Any], callbacks: list[L.Callback] | None = None, half_on_cpu: bool = True, **managed: Any
) -> L.Trainer:
    given = {key: value for key, value in options.items() if value is not None}
    if given.get("precision", "32-true") not in ("32", 32, "32-true", "16-mixed", "bf16-mixed"):
        raise UserError(f"--trainer.precision {given['precision']}: choose 32-true, bf16-mixed or 16-mixed.")
    if any(given.get(key, 1) <= 0 for key in ("max_epochs", "limit_val_batches", "limit_train_batches")):
        raise UserError("--trainer.max_epochs and --trainer.limit_*_batches must be above 0.")
    given["enable_progress_bar"] = console.is_terminal and given.get("enable_progress_bar", True)
    bar: list[L.Callback] = [RichProgressBar(console_kwargs={"stderr": True})] if given["enable_progress_bar"] else []
    fixed: dict[str, Any] = {"logger": False, "enable_checkpointing": False, "enable_model_summary": False}
    settings: dict[str, Any] = (
        {"num_sanity_val_steps": 0, "log_every_n_steps": 1} | given | fixed | {"use_distributed_sampler": False}
    )
    settings |= {key: value for key, value in launchers.launched().items() if settings.get(key, "auto") in ("auto", 1)}
    settings["plugins"] = [_AtomicIO(), *launchers.environment()]
    try:
        probe = L.Trainer(**settings)
        settings.setdefault("precision", best_precision(checked(probe.strategy.root_device), half_on_cpu))
        if isinstance(probe.strategy, DDPStrategy):
            if given.get("strategy", "auto") not in ("auto", "ddp"):
                raise ValueError("of the strategies for several devices, only ddp is supported")
            # Ranks score unequal numbers of batches, so a forward pass must not wait for the others.
            settings["strategy"] = DDPStrategy(broadcast_buffers=False, timeout=WAIT_FOR_RANKS)
        return L.Trainer(**settings | managed, callbacks=[launchers.StopAtOnce(), *bar, *(callbacks or [])])
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"--trainer options: {error}") from error


def divide_batch(batch: int, most: int, trainer: L.Trainer) -> tuple[int, int]:
    """The size of a pass, at `most`, and the passes per optimiser step that make up the batch over all devices."""
    per_device = max(1, batch // trainer.world_size)
    if per_device * trainer.world_size != batch:
        say(f"On {trainer.world_size} devices the batch is {per_device * trainer.world_size}.")
    size = max(size for size in range(1, min(most, per_device) + 1) if per_device % size == 0)
    return size, per_device // size
