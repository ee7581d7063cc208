"""A Lightning Trainer that suits the machine, and how a batch is divided on it."""

from typing import Any

import lightning as L
import torch
from lightning.pytorch.callbacks import RichProgressBar
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from datamodules.console import console, say
from datamodules.errors import UserError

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

# cuDNN would otherwise round float32 scoring to 10 bits. Training has its own mixed precision.
torch.backends.cudnn.allow_tf32 = False


def best_precision(device: torch.device, half_on_cpu: bool) -> str:
    """bfloat16 where the processor has instructions for it, and float16 on older GPUs such as the V100."""
    if device.type == "cuda":
        return "bf16-mixed" if torch.cuda.get_device_capability(device)[0] >= 8 else "16-mixed"
    native = half_on_cpu and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return "bf16-mixed" if native else "32-true"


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
    try:
        probe = L.Trainer(**settings)
        settings.setdefault("precision", best_precision(probe.strategy.root_device, half_on_cpu))
        if isinstance(probe.strategy, DDPStrategy):
            if given.get("strategy", "auto") not in ("auto", "ddp"):
                raise ValueError("of the strategies for several devices, only ddp is supported")
            # Ranks score unequal numbers of batches, so a forward pass must not wait for the others.
            settings["strategy"] = DDPStrategy(broadcast_buffers=False)
        return L.Trainer(**settings | managed, callbacks=[*bar, *(callbacks or [])])
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"--trainer options: {error}") from error


def divide_batch(batch: int, most: int, trainer: L.Trainer) -> tuple[int, int]:
    """The size of a pass, at `most`, and the passes per optimiser step that make up the batch over all devices."""
    per_device = max(1, batch // trainer.world_size)
    if per_device * trainer.world_size != batch:
        say(f"On {trainer.world_size} devices the batch is {per_device * trainer.world_size}.")
    size = max(size for size in range(1, min(most, per_device) + 1) if per_device % size == 0)
    return size, per_device // size
