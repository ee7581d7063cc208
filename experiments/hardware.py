"""A Lightning Trainer that suits the machine."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import jsonargparse
import lightning as L
import torch
from lightning.pytorch.accelerators import CPUAccelerator, CUDAAccelerator
from lightning.pytorch.callbacks import Checkpoint, ProgressBar, RichProgressBar
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from roadrisk.core.console import console
from roadrisk.core.errors import UserError, check_range, suggest
from roadrisk.experiments import launchers
from roadrisk.lightning_modules import checkpoints
from roadrisk.lightning_modules.devices import checked, has_bfloat16

WAIT_FOR_RANKS = timedelta(hours=12)  # They wait while the first builds a cache, or searches for trees.
RUN_DEFAULTS: dict[str, Any] = {"logger": False, "enable_model_summary": False, "num_sanity_val_steps": 0}
RUN_DEFAULTS |= {"callbacks": [], "plugins": []}
PRESETS = {"dual-v100": "16-mixed", "dual-a6000": "bf16-mixed"}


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


def devices_of(options: Mapping[str, Any]) -> list[torch.device]:
    """Those of this machine that the Trainer's options choose. It refuses options that no run can use."""
    given = {key: value for key, value in options.items() if value is not None}
    if given.get("precision", "32-true") not in ("32", 32, "32-true", "16-mixed", "bf16-mixed"):
        raise UserError(f"--trainer.precision {given['precision']}: choose 32-true, bf16-mixed or 16-mixed.")
    if any(given.get(key, 1) <= 0 for key in ("max_epochs", *(f"limit_{s}_batches" for s in ("train", "val", "test")))):
        raise UserError("--trainer.max_epochs and --trainer.limit_*_batches must be above 0.")
    check_range("--trainer.accumulate_grad_batches", given.get("accumulate_grad_batches"), 1, 10**6)
    count = given.get("devices", "auto")
    count = launchers.launched().get("devices", count) if count in ("auto", 1) else count
    with trainer_mistakes(any_error=True):
        if given.get("accelerator", "auto") in ("auto", "gpu", "cuda") and CUDAAccelerator.is_available():
            numbers = CUDAAccelerator.parse_devices(-1 if count == "auto" else count) or []
            return [checked(torch.device("cuda", number)) for number in numbers]
        return [torch.device("cpu")] * (1 if count == "auto" else CPUAccelerator.parse_devices(count))


@contextmanager
def trainer_mistakes(*, any_error: bool = False) -> Iterator[None]:
    """Some of the user's options turn out wrong only once a fit has begun."""
    try:
        yield
    except (MisconfigurationException, ValueError, TypeError, RuntimeError, jsonargparse.ArgumentError) as error:
        named = any(words in str(error) for words in ("limit_", "val_check_interval", "Early stopping conditioned"))
        if not (any_error or named or isinstance(error, MisconfigurationException)):
            raise
        raise UserError(f"--trainer options: {error}") from error


def _instantiated(options: dict[str, Any]) -> dict[str, Any]:
    """Callbacks, loggers and the like are given by their `class_path`, and made anew for each Trainer."""
    if classes := {name: value for name, value in options.items() if "class_path" in str(value)}:
        parser = jsonargparse.ArgumentParser(exit_on_error=False)
        parser.add_class_arguments(L.Trainer, skip={*options.keys() - classes.keys()})
        made = parser.instantiate(parser.parse_object(classes))
        options |= {name: made[name] for name in classes}
    return options | {name: [options[name]] for name in ("callbacks", "plugins") if not isinstance(options[name], list)}


def make_trainer(
    options: Mapping[str, Any],
    callbacks: Sequence[L.Callback] = (),
    folder: Path | None = None,
    half_on_cpu: bool = True,
) -> L.Trainer:
    """A Trainer with the user's `options`, and otherwise a run's. Its loggers write into `folder`."""
    given = {key: value for key, value in options.items() if value is not None}
    with trainer_mistakes(any_error=True):
        devices, bare = devices_of(given), given.get("barebones", False)
        settings = _instantiated(
            RUN_DEFAULTS | {"default_root_dir": folder, "log_every_n_steps": int(not bare)} | given
        )
        settings |= {key: value for key, value in launchers.launched().items() if settings.get(key, 1) in ("auto", 1)}
        settings.setdefault("precision", best_precision(devices[0], half_on_cpu))
        strategy = settings.get("strategy", "auto")
        if strategy == "ddp" or (strategy == "auto" and len(devices) * settings.get("num_nodes", 1) > 1):
            # Ranks score unequal numbers of batches, so a forward pass must not wait for the others.
            settings["strategy"] = DDPStrategy(broadcast_buffers=False, timeout=WAIT_FOR_RANKS)
        elif isinstance(strategy, str) and strategy not in ("auto", "ddp_find_unused_parameters_true"):
            raise ValueError("of the strategies for several devices, a run supports only ddp")
        settings["enable_progress_bar"] = console.is_terminal and settings.get("enable_progress_bar", not bare)
        saves = given.get("enable_checkpointing", not bare)
        own = [callback for callback in callbacks if saves or not isinstance(callback, Checkpoint)]
        if settings["enable_progress_bar"] and not any(isinstance(one, ProgressBar) for one in settings["callbacks"]):
            own.append(RichProgressBar(console_kwargs={"stderr": True}))
        settings["callbacks"] = [launchers.StopAtOnce(), *settings["callbacks"], *own]
        settings["enable_checkpointing"] = any(isinstance(one, Checkpoint) for one in settings["callbacks"])
        settings["plugins"] = [*settings["plugins"], _AtomicIO(), *launchers.environment()]
        return L.Trainer(**settings)
