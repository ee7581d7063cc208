"""What the processor at hand can do, and how several work together."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.metadata import distributions
from typing import Any

import torch
import torch.distributed as dist

from roadrisk.core.console import say
from roadrisk.core.errors import UserError

BUILDS = (
    "Its CUDA 12.6 build runs on GPUs up to the H100, V100 included, with driver 525 or later. Its CUDA 13 build, the "
    "default, runs on the T4 and newer GPUs with driver 580 or later."
)
REINSTALL = (
    "To install what fits this machine, run `make install` in roadrisk's source folder, or for an environment of your "
    f"own:\n  {sys.executable} install.py"
)


def _has_kernels(capability: tuple[int, int], built_for: list[str]) -> bool:
    """Machine code runs on later GPUs of its own generation, and PTX on all later ones."""
    targets = [(m[1], divmod(int(m[2]), 10)) for name in built_for if (m := re.match(r"(sm|compute)_(\d+)", name))]
    return not targets or any(t <= capability and (kind == "compute" or t[0] == capability[0]) for kind, t in targets)


@cache
def _warn_of_two_nccls() -> None:
    """A package for each CUDA writes libnccl.so.2, so torch loads whichever came last."""
    if len(owners := {one.name for cuda in (12, 13) for one in distributions(name=f"nvidia-nccl-cu{cuda}")}) > 1:
        say(f"{' and '.join(sorted(owners))} overwrite each other, which can break DDP. {REINSTALL}", "yellow")


def checked(device: torch.device) -> torch.device:
    """The device, unless it is a GPU that this build of torch cannot run on."""
    if device.type != "cuda":
        return device
    try:  # Lightning counts GPUs without starting CUDA, so a driver that is too old first shows here.
        if _has_kernels(torch.cuda.get_device_capability(device), torch.cuda.get_arch_list()):
            _warn_of_two_nccls()
            return device
        fault = f"has no kernels for the {torch.cuda.get_device_name(device)}"
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        fault = "cannot start CUDA: " + re.split(r"\. |\n", str(error))[0]
    raise UserError(
        f'torch {torch.__version__} {fault}.\n{BUILDS}\n{REINSTALL}\nTo use the CPU, set CUDA_VISIBLE_DEVICES="".'
    )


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
