"""What the processor at hand can do, and how several work together."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import Any

import torch
import torch.distributed as dist

from roadrisk.core.errors import UserError

OLD_GPU_INDEX = "https://download.pytorch.org/whl/cu126"


def _has_kernels(capability: tuple[int, int], built_for: list[str]) -> bool:
    """Machine code runs on later GPUs of its own generation, and PTX on all later ones."""
    targets = [(m[1], divmod(int(m[2]), 10)) for name in built_for if (m := re.match(r"(sm|compute)_(\d+)", name))]
    return not targets or any(t <= capability and (kind == "compute" or t[0] == capability[0]) for kind, t in targets)


def checked(device: torch.device) -> torch.device:
    """The device, unless it is a GPU that this build of torch cannot run on."""
    if device.type == "cuda" and not _has_kernels(torch.cuda.get_device_capability(device), torch.cuda.get_arch_list()):
        raise UserError(
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)}. For a V100 or "
            "another older GPU, install its CUDA 12.6 build:\n"
            f"  {sys.executable} -m pip install --force-reinstall torch=={version('torch').partition('+')[0]} "
            f"torchvision=={version('torchvision').partition('+')[0]} --index-url {OLD_GPU_INDEX}\n"
            'To use the CPU, set CUDA_VISIBLE_DEVICES="".'
        )
    return device


def default_device() -> torch.device:
    return checked(torch.device("cuda" if torch.cuda.is_available() else "cpu"))


def has_bfloat16(device: torch.device) -> bool:
    """Whether it has instructions for it. A V100 has none."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def in_float32(device: torch.device) -> Iterator[None]:
    """Scores do not depend on the hardware: there is no autocast, and cuDNN does not round to 10 bits."""
    with torch.autocast(device.type, enabled=False), ExitStack() as later:
        if device.type == "cuda":
            later.callback(setattr, torch.backends.cudnn, "allow_tf32", torch.backends.cudnn.allow_tf32)
            torch.backends.cudnn.allow_tf32 = False
        yield


def gather(items: list[Any]) -> list[Any]:
    """The items of all processes, in the order of their ranks."""
    if not (dist.is_available() and dist.is_initialized()):
        return items
    everyone: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(everyone, items)
    return [item for theirs in everyone for item in theirs]
