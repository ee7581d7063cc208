"""A real epoch of each video recipe, from the cache and through the Trainer, beside bare steps on batches in memory."""

import roadrisk.cli.quiet  # noqa: F401  # isort: skip

import time
from pathlib import Path
from typing import Any

import lightning as L
import torch

from benchmarks.targets import record
from roadrisk.datamodules.video.corpus import prepare
from roadrisk.datamodules.video.datamodule import VideoDataModule
from roadrisk.datamodules.video.readers.simulated import Simulated
from roadrisk.experiments.anticipation.backbones import cache_features
from roadrisk.experiments.anticipation.training import divide_windows
from roadrisk.experiments.config import read_recipe
from roadrisk.experiments.hardware import make_trainer
from roadrisk.lightning_modules import checkpoints

RECIPES = ("ear", "lotvs-cap", "camera", "dsa-rnn", "looming")


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


class Stopwatch(L.Callback):
    """Times an epoch's training."""

    def on_train_epoch_start(self, *_: Any) -> None:
        self.started = now()

    def on_train_batch_end(self, *_: Any) -> None:
        self.seconds = now() - self.started


def bare_steps(trainer: L.Trainer, module: Any, batches: list[Any], passes: int) -> float:
    module.to(trainer.strategy.root_device).train()
    optimizer, started = trainer.optimizers[0], now()
    for number, batch in enumerate(batches, 1):
        with trainer.precision_plugin.forward_context():
            loss = module.losses(batch)["loss"]
        loss.backward()
        if number % passes == 0 or number == len(batches):
            module.configure_gradient_clipping(optimizer, trainer.gradient_clip_val)
            optimizer.step()
            optimizer.zero_grad()
    return now() - started


def run(scratch: Path) -> None:
    for name in RECIPES:
        recipe = read_recipe(name)
        source = Simulated(**recipe["data"], cache_dir=scratch, scenes=480 if torch.cuda.is_available() else 24)
        videos = prepare(source, source.read(0)).videos
        module = checkpoints.build(recipe["architecture"], recipe["model"] | {"schedule": "constant"}, source.frames)
        module.adapt(text=True, gaze=True)
        module.network.embed_text([video.record.text for video in videos])  # A frozen BERT reads each only once.
        options = recipe["trainer"] | {"max_epochs": 2, "devices": 1, "check_val_every_n_epoch": 3}
        pass_size, passes = divide_windows(source, options)
        data, watch = VideoDataModule(source, {"train": videos, "val": videos}, 0, pass_size), Stopwatch()
        data.use(cache_features(module, videos, options))
        trainer = make_trainer(options, [watch], module.HALF_ON_CPU, accumulate_grad_batches=passes)
        trainer.fit(module, datamodule=data)
        loader, device = data.train_dataloader(), trainer.strategy.root_device
        loader.sampler.set_epoch(1)  # type: ignore[attr-defined]
        batches = [module.transfer_batch_to_device(batch, device, 0) for batch in loader]
        print(f"{name}: {sum(map(len, batches)) / watch.seconds:.0f} frames/s")
        bare = bare_steps(trainer, module, batches, passes)
        record(f"An epoch of {name}, over the speed of its steps in memory", bare / watch.seconds, at_least=0.85)
