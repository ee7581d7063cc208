"""`make check-gpu`: every model family on this machine's GPU, against its CPU. docs/hardware.md lists the steps.

It needs no data and no network, and writes one file for a bug report.
"""

import os

os.environ |= {"HF_HUB_OFFLINE": "1", "CUBLAS_WORKSPACE_CONFIG": ":4096:8"}

import roadrisk.cli.quiet  # noqa: I001

import io
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from datetime import datetime
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from unittest.mock import patch

import lightning as L
import polars as pl
import torch
import transformers

from roadrisk.callbacks import History
from roadrisk.cli.main import main
from roadrisk.datamodules import find_datamodule
from roadrisk.experiments.config import read_recipe
from roadrisk.experiments.hardware import make_trainer
from roadrisk.lightning_modules import EAR, find_model
from roadrisk.lightning_modules.devices import default_device, has_bfloat16
from tests import tiny_models
from tests.kitti_files import write_kitti

SECONDS = 450  # No step runs on after this.
GOAL = "The goal on an H100 is 10,000 frames/s at 85% use."
# The most by which a score may differ from the CPU's. Cached features and the language model are in half precision.
TOLERANCE = {"camera": 0.02, "dsa-rnn": 0.02, "looming": 0.02, "geo-context": 0.1}
VIDEO = {"scenes": 12, "size": 64, "window_s": 2, "batch_size": 4, "text_dropout": 1, "cache_dir": "cache"}
TABLE = {"rows": 600}
UNTRAINED = {"pretrained": False}
MODELS = {
    "ear": {},
    **dict.fromkeys(["camera", "dsa-rnn", "looming"], UNTRAINED),
    **dict.fromkeys(["cnn-xgboost", "xgboost"], {"n_estimators": 10}),  # noqa: RUF024
    "ensemble": {"n_estimators": 10, "bags": 2},
    "mobilenet-transformer": {"image_size": 20, "layers": 1},
    **{name: {} for name in ("mlp", "cnn", "lstm", "transformer", "lstm-transformer", "random-forest", "logistic")},
    "geo-context": {"language_model": "./smol_vlm", "detector": "./detr"},
}
DATA = {
    "anticipation": ("simulated", VIDEO),
    "severity": ("simulated-table", TABLE),
    "geo_context": ("kitti", {"root": "kitti"}),
}
ON_GPU = torch.cuda.is_available()
PLACE = {"accelerator": "gpu" if ON_GPU else "cpu", "devices": 1, "enable_progress_bar": False}


class Waits(L.Callback):
    """Counts the times that a step after the first makes the host wait for the GPU."""

    count = 0

    def on_train_batch_start(self, trainer, *_):
        self.watch = warnings.catch_warnings(record=True, action="always")
        self.caught = self.watch.__enter__()
        if ON_GPU and trainer.global_step:
            torch.cuda.set_sync_debug_mode("warn")

    def on_train_batch_end(self, *_):
        if ON_GPU:
            torch.cuda.set_sync_debug_mode("default")
        self.watch.__exit__()
        self.count += sum("called a synchronizing" in str(warning.message) for warning in self.caught)

    def on_exception(self, *_):
        if ON_GPU:
            torch.cuda.set_sync_debug_mode("default")


def scores(trainer, model, data):
    table = pl.concat(trainer.predict(model, datamodule=data)).sort(model.KEY)
    return table.select("^(risk|p_.*|loss)$").drop_nulls().to_numpy()


def train(recipe, precision, model_options=(), **options):
    model = find_model(read_recipe(recipe)["architecture"])(**MODELS[recipe] | dict(model_options))
    dataset, data_options = DATA[model.task]
    data, waits = find_datamodule(dataset)(**data_options, seed=0), Waits()
    brief = {"max_epochs": 1, "limit_train_batches": 3, "gradient_clip_val": 1, "precision": precision}
    trainer = make_trainer(PLACE | brief | options, [waits])
    trainer.fit(model, datamodule=data)
    return trainer, model, data, waits.count


def against_the_cpu(recipe, precision):
    trainer, model, data, waits = train(recipe, precision)
    here = scores(trainer, model, data)
    trainer.save_checkpoint("model.ckpt")
    on_cpu = make_trainer(PLACE | {"accelerator": "cpu", "precision": "32-true"})
    gap = abs(here - scores(on_cpu, type(model).load_from_checkpoint("model.ckpt"), data)).max()
    assert gap <= TOLERANCE.get(recipe, 1e-3), f"scores differ from the CPU's by {gap:.2g}"
    return f"within {gap:.1g} of the CPU" + f"; the host waited {waits} times" * ON_GPU


def deterministic():
    try:
        first, second = (scores(*train("cnn", "32-true", deterministic=True)[:3]) for _ in range(2))
    finally:
        torch.use_deterministic_algorithms(False)
    assert (first == second).all(), "two runs differ"


def compiled():
    train("ear" if ON_GPU else "dsa-rnn", None, {"compile": True})


def words(recipe, out, **options):
    dataset, data = DATA[find_model(recipe).task]
    flags = {f"model.{k}": v for k, v in MODELS[recipe].items()} | {f"data.{k}": v for k, v in data.items()}
    flags |= {f"trainer.{k}": v for k, v in (PLACE | {"max_epochs": 3} | options).items()}
    flags |= {"model.size_curve": 0} if "table" in dataset else {}
    return ["train", recipe, *(f"--{key}={value}" for key, value in flags.items()), "--wandb=disabled", f"--out={out}"]


def command(*given):
    assert main(list(given)) == 0, f"roadrisk {given[0]} failed"


def resume():
    def interrupt(self, trainer, *_):
        if trainer.current_epoch == 1:
            raise KeyboardInterrupt

    with patch.object(History, "on_train_batch_start", interrupt):
        assert main(words("looming", "video")) == 130
    signal.signal(signal.SIGINT, signal.default_int_handler)
    command("train", "--resume", "video")
    assert pl.read_parquet("video/history.parquet")["epoch"].to_list() == [1, 2, 3]


def predict():
    tested = pl.read_parquet("video/predictions.parquet").filter(pl.col("video") == pl.col("video").first())
    video = next(Path("cache").glob(f"*/{tested['video'][0]}"))
    command("predict", "video", str(video), "--out=predicted")
    gap = (pl.read_csv("predicted/scores.csv")["risk"] - tested["risk"]).abs().max()
    assert gap <= TOLERANCE["looming"], f"scores differ from the test's by {gap:.2g}"
    return f"within {gap:.1g} of the test's scores"


def explain():
    command(*words("cnn", "table"))
    command("explain", "table", "--rows=8", "--background=8", "--out=explained")


def two_devices():
    if torch.cuda.device_count() == 1:
        return "not run: there is one GPU"
    for recipe in ("looming", "cnn-xgboost"):
        given = words(recipe, f"two-{recipe}", devices=2, max_epochs=1)
        print(subprocess.check_output([sys.executable, "-m", "roadrisk", *given], stderr=subprocess.STDOUT, text=True))
    return "looming and cnn-xgboost"


class Use(L.Callback):
    """The GPU's use in per cent, sampled while the last epoch trains."""

    samples, watch = (), None

    def on_train_batch_end(self, trainer, *_):
        if trainer.current_epoch == trainer.max_epochs - 1 and not self.watch and ON_GPU and shutil.which("nvidia-smi"):
            uuid = torch.cuda.get_device_properties(0).uuid
            query = [f"--id=GPU-{uuid}", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "-lms=100"]
            self.watch = subprocess.Popen(["nvidia-smi", *query], stdout=subprocess.PIPE, text=True)

    def on_train_epoch_end(self, *_):
        if self.watch:
            self.watch.terminate()
            self.samples = [int(line) for line in self.watch.communicate()[0].split() if line.isdigit()]


def speed():
    """EAR at its paper's size, in the precision that a run would have. The first epoch warms up."""
    data = find_datamodule("simulated")(scenes=600 if ON_GPU else 16, text_dropout=1, cache_dir="cache", seed=0)
    options = {"max_epochs": 2, "check_val_every_n_epoch": 3, "gradient_clip_val": 10}
    trainer = make_trainer(PLACE | options, [history := History(), use := Use()])
    trainer.fit(EAR(), datamodule=data)
    used = f", at {sum(use.samples) / len(use.samples):.0f}% use of the GPU" if use.samples else ""
    return f"{history.rows[-1]['speed/frames_per_s']:,.0f} frames/s in {trainer.precision}{used}. {GOAL}"


def steps():
    precisions = ["32-true", *["16-mixed"] * ON_GPU, *["bf16-mixed"] * has_bfloat16(default_device())]
    for recipe in MODELS:
        descends = find_model(read_recipe(recipe)["architecture"]).DESCENDS
        for precision in precisions if descends else precisions[:1]:
            yield f"{recipe}, {precision}", partial(against_the_cpu, recipe, precision)
    for step in (deterministic, resume, predict, explain, two_devices, speed, compiled):
        yield step.__name__.replace("_", " "), step


@contextmanager
def until(deadline):
    def out_of_time(*_):
        raise TimeoutError("out of time")

    signal.signal(signal.SIGALRM, out_of_time)
    signal.setitimer(signal.ITIMER_REAL, max(deadline - time.monotonic(), 1e-3))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def machine():
    names = [torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())]
    yield f"GPUs: {', '.join(names)}." if ON_GPU else "NO GPU: the same steps run on the CPU, and say nothing of CUDA."
    yield f"roadrisk {roadrisk.__version__}, torch {torch.__version__}, Python {platform.python_version()}"


def details():
    yield platform.platform()
    yield " ".join(sorted(f"{one.name}=={one.version}" for one in distributions()))
    if shutil.which("nvidia-smi"):
        yield subprocess.run(["nvidia-smi"], capture_output=True, text=True).stdout


def check(chosen):
    """`chosen` are the starts of the steps' names. Default: all. True if each passed."""
    report = Path("runs", f"check-gpu-{datetime.now():%Y%m%d-%H%M%S}.txt").resolve()
    lines, logs, failed, deadline = list(machine()), [], [], time.monotonic() + SECONDS
    print(*lines, sep="\n")

    def attempt(name, step):
        started, output = time.monotonic(), io.StringIO()
        try:
            with redirect_stdout(output), redirect_stderr(output), until(deadline):
                result = step()
        except Exception as error:
            failed.append(name)
            result = f"{type(error).__name__}: {error}"
            logs.extend([f"\n{name}", output.getvalue(), str(getattr(error, "output", "")), traceback.format_exc()])
        lines.append(
            f"{'FAIL' if name in failed else 'ok':<5}{name:<34}{time.monotonic() - started:4.0f} s  {result or ''}"
        )
        print(lines[-1], flush=True)

    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        transformers.logging.disable_progress_bar()
        write_kitti(Path("kitti"))
        for build in (tiny_models.smol_vlm, tiny_models.detr):
            tiny_models.save(Path(), build)
        attempt("the device", lambda: str(default_device()))
        for name, step in [] if failed else steps():
            if name.startswith(tuple(chosen) or ""):
                attempt(name, step)
    lines.append(f"FAILED: {'; '.join(failed)}." if failed else f"PASSED on the {'GPU' if ON_GPU else 'CPU'}.")
    report.parent.mkdir(exist_ok=True)
    report.write_text("\n".join([*lines, "", *details(), *logs]), encoding="utf-8")
    print(f"{lines[-1]} To report a fault, attach {report}")
    return not failed


if __name__ == "__main__":
    sys.exit(not check(sys.argv[1:]))
