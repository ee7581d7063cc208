"""The wheel. The tests of two processes train EAR and CNN-XGBoost from it."""

import tomllib

import polars as pl
from packaging.requirements import Requirement

import roadrisk
from tests.wheel import PACKAGES, PLANTED, ROOT

SCRIPT = """
import callbacks
import roadrisk
import experiments.config

roadrisk.load({run!r}).predict({video!r}).write_parquet({out!r})
assert callbacks.OWNER == experiments.config.OWNER == "user"
assert roadrisk.__file__.startswith({site!r})
try:
    roadrisk.load("nowhere")
except roadrisk.UserError:
    pass
"""


def files(root, folders):
    paths = (path for folder in folders for path in (root / folder).rglob("*"))
    return {path.relative_to(root).as_posix() for path in paths if path.is_file() and "__pycache__" not in path.parts}


def test_the_wheel_holds_every_file_of_the_packages_and_no_other(installed):
    (info,) = installed.site.glob("*.dist-info")
    packed = files(installed.site, ["."]) - files(installed.site, [info.name])
    ours = files(ROOT, ["roadrisk", *PACKAGES]) | set(PLANTED)
    assert packed == {f"roadrisk/{name.removeprefix('roadrisk/')}" for name in ours}
    assert (info / "licenses/LICENSE").is_file()


def test_a_script_keeps_its_own_packages_of_our_names(installed, trained, scenes, tmp_path):
    video, out = scenes / "videos/00000.mp4", tmp_path / "scores.parquet"
    script = SCRIPT.format(run=str(trained), video=str(video), out=str(out), site=str(installed.site))
    (installed.folder / "script.py").write_text(script, encoding="utf-8")
    installed.python("script.py")
    here = roadrisk.load(trained).predict(video)
    assert (pl.read_parquet(out)["risk"] - here["risk"]).abs().max() < 1e-5


def test_the_tested_versions_are_within_the_declared_ranges():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pins = (line.split("==") for line in (ROOT / "constraints.txt").read_text().splitlines() if "==" in line)
    tested = {name.lower(): version for name, version in pins}
    for requirement in map(Requirement, declared):
        assert tested[requirement.name] in requirement.specifier, requirement
