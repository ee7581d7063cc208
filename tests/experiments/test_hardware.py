import json
import os
import socket
import subprocess
import sys

import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

from roadrisk.cli.train import configure
from roadrisk.core.errors import UserError
from roadrisk.experiments.config import packaged_recipes, read_recipe
from roadrisk.experiments.hardware import make_trainer
from roadrisk.lightning_modules import devices, find_model
from tests import tiny_models as tiny
from tests.kitti_files import write_kitti

MODELS = {name: find_model(read_recipe(name)["architecture"]) for name in packaged_recipes()}
NEURAL = [name for name, model in MODELS.items() if getattr(model, "DESCENDS", True)]
# Each process runs all commands, which saves importing torch for each.
DRIVER = """
import json, sys
from roadrisk.cli.main import main
sys.exit(any(main(words) for words in json.loads(sys.argv[1])))
"""


@pytest.fixture(scope="module")
def on_two_nodes(tmp_path_factory, small_flags, scenes):
    """A run of every neural recipe by two torchrun nodes on loopback, through gloo."""
    folder = tmp_path_factory.mktemp("nodes")
    geo = [
        f"--model.language_model={tiny.save(folder, tiny.smol_vlm)}",
        f"--model.detector={tiny.save(folder, tiny.detr)}",
    ]
    flags = {
        "anticipation": [f"--data.root={scenes}", "--data.test_fraction=0.35"],
        "severity": ["--data.rows=305", "--model.size_curve=0"],
        "geo_context": [f"--data.root={write_kitti(folder / 'kitti')}", *geo],
    }
    common, commands = ["--trainer.max_epochs=1", "--trainer.accelerator=cpu", "--wandb=disabled"], []
    for name in NEURAL:
        task = MODELS[name].task
        model = small_flags.get(read_recipe(name)["architecture"], [])
        model = model + ["--model.image_size=10", "--trainer.limit_train_batches=2"] * name.startswith("mobilenet")
        commands.append(["train", name, *flags[task], *model, *common, f"--out={folder / name}"])
    (folder / "driver.py").write_text(DRIVER)
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        place = ["--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free.getsockname()[1]}"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    command = [sys.executable, "-m", "torch.distributed.run", *place]
    nodes = [
        subprocess.Popen([*command, f"--node-rank={rank}", folder / "driver.py", json.dumps(commands)], env=environment)
        for rank in range(2)
    ]
    try:
        assert [node.wait(480) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    return folder


@pytest.mark.parametrize("recipe", NEURAL)
def test_two_nodes_report_what_one_process_computes(recipe, on_two_nodes, cli, tmp_path):
    run = on_two_nodes / recipe
    cli("test", run, "--out", tmp_path, "--wandb=disabled", "--trainer.accelerator=cpu")
    two, one = (json.loads((folder / "metrics.json").read_bytes()) for folder in (run, tmp_path))
    assert (two["provenance"]["processes"], one["provenance"]["processes"]) == (2, 1)
    tolerance = 0.01 if recipe == "geo-context" else 1e-5  # Its language model computes in bfloat16.
    assert two["test"] == pytest.approx(one["test"], abs=tolerance)
    two, one = (pl.read_parquet(folder / "predictions.parquet").filter(split="test") for folder in (run, tmp_path))
    assert_frame_equal(two, one, abs_tol=tolerance)


@pytest.mark.parametrize(
    ("recipe", "hardware", "precision", "batch"),
    [("ear", "dual-v100", "16-mixed", 16), ("camera", "dual-a6000", "bf16-mixed", 2)],
)
def test_presets(recipe, hardware, precision, batch, monkeypatch, refused):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert "needs two GPUs" in refused("train", recipe, "--hardware", hardware)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    config = configure([recipe, "--hardware", hardware, "--data.root=."])[0]
    assert [config.trainer[key] for key in ("devices", "strategy", "precision")] == [2, "ddp", precision]
    assert config.data["batch_size"] == batch
    assert configure([recipe, "--hardware", hardware, "--data.batch_size=6"])[0].data["batch_size"] == 6


@pytest.mark.parametrize(
    ("built_for", "capability", "runs"),
    [
        (["sm_75", "sm_80", "sm_120", "compute_120"], (7, 0), False),
        (["sm_75", "sm_80", "sm_120", "compute_120"], (8, 6), True),
        (["sm_50", "sm_70", "sm_90a"], (7, 0), True),
        (["sm_70", "sm_90"], (12, 0), False),
        (["sm_70", "compute_90"], (12, 0), True),
    ],
)
def test_a_gpu_without_kernels_is_told_what_to_install(built_for, capability, runs, monkeypatch):
    for name, value in {
        "get_arch_list": built_for,
        "get_device_capability": capability,
        "get_device_name": "GPU",
    }.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, value=value: value)
    if runs:
        assert devices.checked(torch.device("cuda")).type == "cuda"
    else:
        with pytest.raises(UserError, match=r"(?s)no kernels for the GPU.*CUDA 12.6 build.*make install"):
            devices.checked(torch.device("cuda"))


def test_a_driver_that_is_too_old_is_told_what_to_install(refused, monkeypatch, tmp_path):
    def start():
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12020). Please update it")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: start())
    message = refused("train", "xgboost", "--data.rows=300", "--out", tmp_path / "run")
    assert "too old (found version 12020).\n" in message and "make install" in message
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("step", "layout"), [({"SLURM_STEP_ID": "0"}, (2, 3, True)), ({}, (1, 1, False))])
def test_slurm_gives_the_layout_only_under_srun(step, layout, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))  # As after `srun -n 6 -N 3`, with no tasks per node.
    job = {"SLURM_NTASKS": "6", "SLURM_NNODES": "3", "SLURM_JOB_NAME": "ear"}
    for name, value in (job | step | dict.fromkeys(["SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID"], "0")).items():
        monkeypatch.setenv(name, value)
    trainer = make_trainer({"accelerator": "cpu", "devices": "auto", "num_nodes": 1})
    environment = trainer._accelerator_connector.cluster_environment
    assert (trainer.num_devices, trainer.num_nodes, environment.creates_processes_externally) == layout
