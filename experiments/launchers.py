"""Running under torchrun and SLURM, and stopping when told to."""

import os
import signal
import threading
from typing import Any

import lightning as L
from lightning.pytorch.plugins.environments import LightningEnvironment, SLURMEnvironment

from roadrisk.core.errors import UserError


def launched() -> dict[str, Any]:
    """The processes that torchrun or srun has started, so that their numbers need not be given twice."""
    env = os.environ
    if "TORCHELASTIC_RUN_ID" in env:
        here = int(env["LOCAL_WORLD_SIZE"])
        return {"devices": here, "num_nodes": int(env["WORLD_SIZE"]) // here}
    if SLURMEnvironment.detect() and (tasks := int(env["SLURM_NTASKS"])) > 1 and "SLURM_STEP_ID" in env:
        nodes = int(env.get("SLURM_NNODES", 1))
        if tasks % nodes:
            raise UserError(f"srun: {tasks} tasks do not divide over {nodes} nodes. Use --ntasks-per-node.")
        return {"devices": tasks // nodes, "num_nodes": nodes}
    return {}


def environment() -> list[Any]:
    """Without srun's tasks, Lightning must start a process per GPU itself. Its requeueing is left to --resume."""
    if not SLURMEnvironment.detect() or "TORCHELASTIC_RUN_ID" in os.environ:
        return []
    if not (layout := launched()):
        return [LightningEnvironment()]
    os.environ.setdefault("SLURM_NTASKS_PER_NODE", str(layout["devices"]))  # Lightning needs it, and -n sets none.
    return [SLURMEnvironment(auto_requeue=False)]


class StopAtOnce(L.Callback):
    """On SIGTERM Lightning would start an exchange between the processes, which can hang, and end with status 0."""

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        def stop(number: int, frame: object) -> None:
            if launcher := trainer.strategy.launcher:
                launcher.kill(number)
            raise SystemExit(128 + number)

        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, stop)

    on_validation_start = on_test_start = on_train_start
