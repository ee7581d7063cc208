"""install.py, with a stand-in for nvidia-smi. What it asks of pip is recorded, and not done."""

import subprocess
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

import install
from tests.wheel import ROOT

PLAIN = ("install", "--constraint", "constraints.txt", "--editable", ".[dev]")
V100, A6000 = "580.65.06, 7.0", "580.65.06, 8.6"
DEFAULT = {"torch": "2.14.1", "torchvision": "0.29.1", "xgboost-cu13": "3.2.0", "nvidia-nccl-cu13": "2.30.7"}
LEGACY = {"torch": "2.14.1+cu126", "torchvision": "0.29.1+cu126", "xgboost": "3.2.0", "nvidia-nccl-cu12": "2.29.3"}


@pytest.fixture
def asked(tmp_path, monkeypatch):
    def run(report, installed=None, build=None):
        if report is not None:
            (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{report}\\n'\n")
            (tmp_path / "nvidia-smi").chmod(0o755)
        calls, there = [], [SimpleNamespace(name=name, version=at) for name, at in (installed or {}).items()]
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.setattr(install.sys, "platform", "linux")
        monkeypatch.setattr(install, "pip", lambda *words: calls.append(words))
        monkeypatch.setattr(install, "distributions", lambda: there)
        install.install(build, dev=True)
        return calls

    return run


@pytest.mark.parametrize("report", [None, A6000, f"{A6000}\n{A6000}", "590.44, 12.0", "No devices were found"])
def test_the_default_build_is_one_plain_pip_install(report, asked):
    assert asked(report) == [PLAIN]


@pytest.mark.parametrize(
    ("report", "build"), [(V100, None), ("535.183.01, 8.6", None), (f"{A6000}\n{V100}", None), (None, "cu126")]
)
def test_an_old_gpu_or_driver_gets_cuda_12_throughout(report, build, asked):
    needs, project = asked(report, build=build)
    assert {"torch==2.14.1+cu126", "torchvision==0.29.1+cu126", install.LEGACY_INDEX, "pytest"} <= set(needs)
    assert {Requirement(word).name for word in needs if word.startswith("xgboost")} == {"xgboost"}
    assert project == ("install", "--no-deps", "--editable", ".[dev]")


@pytest.mark.parametrize("report", ["515.105, 7.0", "570.86, 12.0", f"{V100}\n580.65.06, 12.0"])
def test_where_no_build_runs_it_says_so(report, asked, capsys):
    assert asked(report) == [PLAIN] and "No build of torch runs" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("report", "installed", "removed"),
    [
        (A6000, DEFAULT, set()),
        (A6000, LEGACY, set()),
        (None, LEGACY, set()),
        (None, {"torch": "2.14.1+cpu"}, set()),
        (A6000, {"torch": "2.14.1+cpu"}, {"torch"}),
        (V100, DEFAULT, set(DEFAULT)),
        ("590.44, 12.0", LEGACY, set(LEGACY)),
        (None, LEGACY | DEFAULT, {"xgboost", "xgboost-cu13", "nvidia-nccl-cu12", "nvidia-nccl-cu13"}),
    ],
)
def test_only_what_is_wrong_or_overwritten_is_removed(report, installed, removed, asked):
    first = asked(report, installed)[0]
    assert set(first[2:] if first[0] == "uninstall" else ()) == removed


def test_make_runs_it():
    made = subprocess.run(["make", "-n", "install", "TORCH_BUILD=cu126"], cwd=ROOT, capture_output=True, text=True)
    assert "install.py --dev --build cu126" in made.stdout
