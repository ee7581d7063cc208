"""roadrisk as a user has it: installed from its wheel, and run in a folder whose own packages have our names."""

import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("experiments", "callbacks", "lightning_modules", "datamodules")

# Data of kinds and in places that no package has today.
PLANTED = ("callbacks/planted.json", "experiments/a/b/planted.css", "roadrisk/reports/planted.js")
USERS_OWN = ("experiments/__init__.py", "experiments/config.py", "callbacks.py", "datamodules/__init__.py")


@dataclass
class Installed:
    site: Path
    folder: Path

    def python(self, *words):
        environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(self.site)}
        subprocess.run([sys.executable, *map(str, words)], cwd=self.folder, env=environment, check=True, timeout=240)


def write(folder, names, text):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def install(scratch):
    source, site, folder = scratch / "source", scratch / "site", scratch / "my projèct"
    for package in ("roadrisk", *PACKAGES, "benchmarks"):
        shutil.copytree(ROOT / package, source / package, symlinks=True)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    write(source, PLANTED, "")
    build = f"import setuptools.build_meta as backend; backend.build_wheel({str(scratch)!r})"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, stdout=subprocess.DEVNULL)
    with zipfile.ZipFile(next(scratch.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    write(folder, USERS_OWN, "OWNER = 'user'\n")
    return Installed(site, folder)
