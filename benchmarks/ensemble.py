"""`ensemble` beside AutoGluon on real crashes, with the same rows, inputs and cores. Times are of fitting alone."""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks.real import DATA, has_data
from benchmarks.targets import record
from roadrisk.cli.train import configure
from roadrisk.core.console import cores
from roadrisk.datamodules import find_datamodule
from roadrisk.datamodules.tabular.records import Variable
from roadrisk.experiments.hardware import make_trainer
from roadrisk.lightning_modules import Ensemble

HOW = (
    "python -m venv DIR && DIR/bin/pip install 'autogluon.tabular[lightgbm,catboost,xgboost]==1.6.*', "
    "and set AUTOGLUON_PYTHON=DIR/bin/python"
)
TASKS = {
    "NASS-CDS 1997-2001 -> 2002": (
        "tables/nass_cds.csv.gz",
        "--dataset table --data.target injSeverity --data.classes none=0,minor=1+2,serious=3,killed=4 "
        "--data.group yearacc,caseid:2 --data.split year --data.year yearacc "
        "--data.features dvcat,airbag,seatbelt,frontal,sex,ageOFocc,yearVeh,occRole,deploy",
    ),
    "STATS19 2017, a fifth held out": ("stats19/gb-2017", "--dataset stats19"),
}
DRAWS = 200


def ours(root: Path, flags: str) -> tuple[Any, dict[str, Any]]:
    """Preprocessing, the bags and calibration, as `roadrisk train ensemble` does them."""
    config, *_ = configure(["ensemble", f"--data.root={root}", "--trainer.accelerator=cpu", *flags.split()])
    data = find_datamodule(config.dataset)(**config.data, seed=config.seed)
    data.setup("fit")
    started, cpu = time.perf_counter(), time.process_time()
    make_trainer(config.trainer).fit(module := Ensemble(), datamodule=data)
    times = {"seconds": time.perf_counter() - started, "cpu": time.process_time() - cpu}
    return data, times | {"probabilities": module.score(module.labelled(data.splits["test"]).x)}


def theirs(python: str, folder: Path, splits: dict[str, pl.DataFrame], variables: list[Variable]) -> dict[str, Any]:
    """It learns also from the rows that ours keeps for validation."""
    inputs = [pl.col(v.name).cast(pl.Float64 if v.categories is None else pl.String) for v in variables]
    folder.mkdir()
    pl.concat([splits["train"], splits["val"]]).select(*inputs, "label").write_parquet(folder / "train.parquet")
    splits["test"].select(inputs).write_parquet(folder / "test.parquet")
    command = [python, "-I", str(Path(__file__).with_name("autogluon_fit.py")), str(folder), str(cores())]
    if (done := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise RuntimeError(done.stderr)
    return json.loads((folder / "result.json").read_text())


def _figures(result: dict[str, Any], label: np.ndarray, rows: np.ndarray) -> np.ndarray:
    p = np.asarray(result["probabilities"])[rows]
    p /= p.sum(axis=1, keepdims=True)
    return np.array([roc_auc_score(label[rows], p, multi_class="ovr"), log_loss(label[rows], p)])


def describe(name: str, result: dict[str, Any], test: pl.DataFrame) -> str:
    auc, loss = _figures(result, test["label"].to_numpy(), np.arange(len(test)))
    return f"  {name}: AUC {auc:.4f}, log loss {loss:.4f}, {result['seconds']:.1f} s, {result['cpu']:.1f} CPU s"


def compare(task: str, one: dict[str, Any], other: dict[str, Any], test: pl.DataFrame) -> None:
    """The differences, with 95% intervals from a paired bootstrap over crashes."""
    label, crash = test["label"].to_numpy(), test["group"].rank("dense").to_numpy() - 1
    counts = np.random.default_rng(0).poisson(size=(DRAWS, crash.max() + 1))[:, crash]
    draws = [np.arange(len(test)).repeat(times) for times in (1, *counts)]
    whole, *drawn = (_figures(one, label, rows) - _figures(other, label, rows) for rows in draws)
    spans = zip(("AUC", "log loss"), whole, *np.quantile(drawn, [0.025, 0.975], axis=0), strict=True)
    found = ", ".join(f"{name} {value:+.4f} ({low:+.4f} to {high:+.4f})" for name, value, low, high in spans)
    print(f"  {found}; {one['cpu'] / other['cpu']:.2f}x the CPU time")
    record(f"{task}: AUC less AutoGluon's, in thousandths", 1000 * float(whole[0]), at_least=0)
    record(f"{task}: log loss less AutoGluon's, in thousandths", 1000 * float(whole[1]), at_most=0)
    record(f"{task}: fitting time over AutoGluon's", one["seconds"] / other["seconds"], at_most=0.25)


def run(scratch: Path) -> None:
    if not has_data():
        return
    if not (python := os.environ.get("AUTOGLUON_PYTHON")):
        print(f"AutoGluon is skipped. To run it: {HOW}.")
    torch.optim.Adam([torch.zeros(1)])  # The first optimiser imports half of torch, and neither side's imports count.
    for number, (task, (root, flags)) in enumerate(TASKS.items()):
        data, ensemble = ours(DATA / root, flags)
        test = data.splits["test"]
        print(f"{task}: {len(data.records.variables)} inputs, {len(test):,} test rows, {cores()} cores")
        print(describe("ensemble", ensemble, test), flush=True)
        if python:
            rival = theirs(python, scratch / str(number), data.splits, data.records.variables)
            print(describe(f"AutoGluon {rival['version']}", rival, test))
            compare(task, ensemble, rival, test)
