"""Install roadrisk into this Python, with the builds of torch and XGBoost that run on this machine's GPUs.

It runs before anything is installed, and so uses only the standard library.
"""

import argparse
import re
import subprocess
import sys
import tomllib
from collections.abc import Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent
DEFAULT, LEGACY = "cu130", "cu126"
LEGACY_INDEX = f"https://download.pytorch.org/whl/{LEGACY}"
# The oldest driver, and the range of compute capabilities: `torch.cuda.PYTORCH_RELEASES_CODE_CC`.
BUILDS = {DEFAULT: (580, 7.5, 12.9), LEGACY: (525, 5.0, 9.0)}
TORCH = ("torch", "torchvision")


class Gpu(NamedTuple):
    driver: int
    capability: float

    def runs(self, build: str) -> bool:
        driver, oldest, newest = BUILDS[build]
        return self.driver >= driver and oldest <= self.capability <= newest


def gpus() -> list[Gpu]:
    query = ["nvidia-smi", "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, stdout=subprocess.PIPE, text=True, timeout=60).stdout
    except FileNotFoundError:
        return []
    except (OSError, subprocess.TimeoutExpired) as error:
        answer = str(error)
    if not (found := re.findall(r"^(\d+)[\d.]*, *(\d+\.\d+)", answer, re.MULTILINE)):
        print(
            f"nvidia-smi names no GPU, so torch is installed as for a machine without one: {answer.strip()}",
            file=sys.stderr,
        )
    return [Gpu(int(driver), float(capability)) for driver, capability in found]


def choose(found: Sequence[Gpu], present: str) -> str:
    """The build that is there if it runs on all GPUs, and otherwise one that does."""
    if fitting := [build for build in (present, *BUILDS) if all(gpu.runs(build) for gpu in found)]:
        return fitting[0]
    have = ", ".join(sorted({f"{gpu.capability} with driver {gpu.driver}" for gpu in found}))
    needs = "; ".join(f"{name} runs {low} to {high} from driver {at}" for name, (at, low, high) in BUILDS.items())
    print(f"No build of torch runs on compute capability {have}: {needs}.", file=sys.stderr)
    print('Update the driver and install again, or use the CPU with CUDA_VISIBLE_DEVICES="".', file=sys.stderr)
    return present


def clashing(installed: Mapping[str, str], build: str) -> list[str]:
    """Packages for the other CUDA write the same files as ours, so both go, and ours are installed afresh."""
    xgboost, cuda = ("xgboost" if build == LEGACY or sys.platform != "linux" else "xgboost-cu13"), build[:4]
    boosters = [name for name in installed if re.fullmatch(r"xgboost(-cpu|-cu\d+)?", name)]
    shared = [name for name in installed if re.fullmatch(r"nvidia-(nccl|cudnn|cusparselt|nvshmem)-cu\d+", name)]
    wrong = {name.rpartition("-")[0] for name in shared if not name.endswith(cuda)}
    return boosters * (boosters != [xgboost]) + [name for name in shared if name.rpartition("-")[0] in wrong]


def pip(*words: str) -> None:
    if status := subprocess.run([sys.executable, "-m", "pip", *words], cwd=ROOT).returncode:
        sys.exit(status)


def install(build: str | None, *, dev: bool) -> None:
    installed = {(one.name or "").lower().replace("_", "-"): one.version for one in distributions()}
    variant, found = installed.get("torch", "").partition("+")[2] or DEFAULT, [] if build else gpus()
    chosen = build or choose(found, LEGACY if variant == LEGACY else DEFAULT)
    # pip takes any build of torch for the pinned version. Without a GPU any does serve.
    stale = [name for name in TORCH if name in installed and (build or found) and variant[:4] != chosen[:4]]
    if stale := stale + clashing(installed, chosen):
        pip("uninstall", "--yes", *stale)
    project = ["--editable", ".[dev]"] if dev else ["."]
    if chosen == DEFAULT:
        return pip("install", "--constraint", "constraints.txt", *project)
    # pyproject.toml cannot ask which CUDA torch has, and names the XGBoost for the default.
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = declared["dependencies"] + declared["optional-dependencies"]["dev"] * dev
    needs = [need.replace("xgboost-cu13", "xgboost") for need in needs]
    needs += [
        f"{pin}+{LEGACY}" for pin in (ROOT / "constraints.txt").read_text().split() if pin.split("==")[0] in TORCH
    ]
    pip("install", "--constraint", "constraints.txt", "--extra-index-url", LEGACY_INDEX, *needs)
    return pip("install", "--no-deps", *project)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", choices=list(BUILDS), help="default: one for the GPUs that nvidia-smi reports")
    parser.add_argument("--dev", action="store_true", help="editable, with the tools for tests and linting")
    arguments = parser.parse_args()
    install(arguments.build, dev=arguments.dev)
