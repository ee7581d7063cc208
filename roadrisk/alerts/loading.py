"""Pretrained models from transformers, on the device and in the precision that suit the machine."""

from pathlib import Path
from typing import Any

import torch
import transformers

from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.lightning_modules.backbones.pretrained import fetching, only_from_disk
from roadrisk.lightning_modules.devices import checked, default_device, has_bfloat16

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def choose_device(name: str | None) -> torch.device:
    try:
        return torch.zeros(1, device=checked(torch.device(name)) if name else default_device()).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UserError(f"--geo.device {name}: this machine has no such device. Try cpu or cuda.") from error


def fast_dtype(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


def _from_pretrained(auto: Any, flag: str, name: str, **settings: Any) -> Any:
    folder = Path(name).expanduser()
    if name.startswith(("/", ".", "~")) and not folder.is_dir():
        raise UserError(f"{flag} {name}: no such folder.")
    settings["local_files_only"] = only_from_disk(name)
    with fetching(flag, name):
        return auto.from_pretrained(str(folder) if folder.is_dir() else name, trust_remote_code=False, **settings)


def read_config(flag: str, name: str) -> Any:
    return _from_pretrained(transformers.AutoConfig, flag, name)


def load(auto: Any, flag: str, name: str, device: torch.device, dtype: torch.dtype = torch.float32) -> tuple[Any, Any]:
    """The processor and the frozen model. `auto` is the transformers class for the job."""
    model, report = _from_pretrained(auto, flag, name, dtype=dtype, output_loading_info=True)
    if missing := sorted(report["missing_keys"]):  # No refusal, since some published models lack unused weights.
        say(f"{flag} {name}: lacks {len(missing)} weights, which are now random, such as {missing[0]}.", "bold yellow")
    return _from_pretrained(transformers.AutoProcessor, flag, name), model.requires_grad_(False).eval().to(device)
