"""A real epoch of each video recipe, from the cache and through the Trainer, beside bare steps on batches in memory."""

import roadrisk.cli.quiet  # noqa: F401  # isort: skip

import time
from pathlib import Path
from typing import Any

import lightning as L
import torch

from benchmarks.targets import record
from roadrisk.datamodules import SimulatedDataModule
from roadrisk.experiments.config import read_recipe
from roadrisk.experiments.hardware import make_trainer
from roadrisk.lightning_modules import find_model

RECIPES = ("ear", "lotvs-cap", "camera", "dsa-rnn", "looming")


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


class Stopwatch(L.Callback):
    """Times an epoch's training."""

    def on_train_epoch_start(self, *_: Any) -> None:
        self.started, self.frames = now(), 0

    def on_train_batch_end(self, trainer: Any, module: Any, outputs: Any, batch: Any, *_: Any) -> None:
        self.frames += len(batch)
        self.speed = self.frames / (now() - self.started)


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
        module: Any = find_model(recipe["architecture"])(**recipe["model"] | {"schedule": "constant"})
        data = SimulatedDataModule(cache_dir=scratch, scenes=480 if torch.cuda.is_available() else 36)
        data.serve(module)
        data.split()
        module.build_for(data)
        module.network.embed_text([video.record.text for video in data.corpus.videos])  # A frozen BERT reads each once.
        options = recipe["trainer"] | {"max_epochs": 2, "devices": 1, "check_val_every_n_epoch": 3}
        trainer = make_trainer(options, [watch := Stopwatch()], half_on_cpu=module.HALF_ON_CPU)
        trainer.fit(module, datamodule=data)
        loader, device = data.train_dataloader(), trainer.strategy.root_device
        batches = [module.transfer_batch_to_device(batch, device, 0) for batch in loader]
        passes = data.source.batch_size // len(batches[0].lengths)
        print(f"{name}: {watch.speed:.0f} frames/s")
        bare = sum(map(len, batches)) / bare_steps(trainer, module, batches, passes)
        record(f"An epoch of {name}, over the speed of its steps in memory", watch.speed / bare, at_least=0.85)
