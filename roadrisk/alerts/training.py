"""`roadrisk train geo-context`: fine-tune the language model, test it and the places, and report."""

from pathlib import Path

from roadrisk.alerts.callback import AlertCallback
from roadrisk.alerts.data.datamodule import ObjectDataModule
from roadrisk.alerts.data.partition import split_frames
from roadrisk.alerts.data.records import OTHER
from roadrisk.alerts.data.source import ObjectSource
from roadrisk.alerts.geo_vlm.module import WholeFrames
from roadrisk.alerts.scoring import load_finder, publish, read, score
from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.experiments.config import Config
from roadrisk.experiments.fitting import fit, new_model, read_start
from roadrisk.experiments.hardware import divide_batch, make_trainer
from roadrisk.experiments.outcome import begin
from roadrisk.experiments.tracking import Mode

PASS_SIZE = 16


def train(config: Config, source: ObjectSource, out: Path, wandb: Mode, *, resume: bool = False) -> None:
    size, passes = divide_batch(source.batch_size, PASS_SIZE, make_trainer(config.trainer))
    start = read_start(config.init) if config.init else None
    data = read(source)
    folds = split_frames(
        data.frames, source, config.seed, config.folds, set(start["roadrisk"]["seen"] if start else ())
    )
    for name in ("train", "val"):
        if any(all(label.kind == OTHER for frame in splits[name] for label in frame.labels) for splits in folds):
            raise UserError(f"The {name} split has no road user. Give more data, or another --seed.")
    module = new_model(config, WholeFrames(), start)
    finder = load_finder(config, source, module)  # Now, so that a wrong name costs no training.

    with begin(config, out, wandb, data.notes, resume=resume) as outcome:
        for fold, splits in enumerate(folds, 1):
            say(f"{config.title(fold)}: {', '.join(f'{len(part):,} {name}' for name, part in splits.items())} frames.")
            if fold > 1:
                module = new_model(config, WholeFrames(), start)
            fitted = [*splits["train"], *splits["val"]]
            module.card["seen"] += sorted({name for frame in fitted for name in (frame.group, frame.fingerprint)})
            best = fit(outcome, fold, module, ObjectDataModule(splits, size, config.seed), AlertCallback(), passes)
            score(outcome, fold, best, splits)
        publish(outcome, data, finder)
