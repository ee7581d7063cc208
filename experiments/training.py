"""`roadrisk train`: fit each fold, test its best checkpoint, and report."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import lightning as L
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

from callbacks.anticipation import AnticipationCallback
from callbacks.history import History
from datamodules.console import is_main_process, say
from datamodules.errors import UserError
from datamodules.video.corpus import Corpus, Video, prepare
from datamodules.video.datamodule import VideoDataModule
from datamodules.video.partition import assign_splits, join_copies
from datamodules.video.source import VideoSource, find_source
from experiments.config import Config
from experiments.hardware import divide_batch, make_trainer
from experiments.run_folder import RunFolder
from experiments.scoring import Outcome, overlap_notes, seen_groups
from experiments.tracking import Dashboard, Mode
from lightning_modules.anticipation import checkpoints
from lightning_modules.anticipation.base import AnticipationModule

PAPER_NOTE = "PAPER PROTOCOL: for comparison with published tables. It is not a measure of live use."


def read_start(init: str) -> dict[str, Any]:
    """The checkpoint that `--init` names: a run's best one, or a file."""
    paths = [Path(init)] if Path(init).is_file() else RunFolder(Path(init)).best_checkpoints()
    if len(paths) > 1:
        raise UserError(f"--init {init}: has a model per fold. Name one, such as {paths[0]}.")
    return checkpoints.read(paths[0])


def _split(config: Config, source: VideoSource, corpus: Corpus, seen: set[str]) -> list[dict[str, list[Video]]]:
    records, folds = [video.record for video in corpus.videos], []
    for assignment in assign_splits(records, source, config.seed, config.folds, seen):
        splits = defaultdict[str, list[Video]](list, train=[], val=[])
        for video in corpus.videos:
            splits[assignment[video.record.group]].append(video)
        folds.append(dict(splits))
    return folds


def _notes(config: Config, corpus: Corpus, seen: set[str]) -> list[str]:
    notes = [*corpus.catalog.notes, *([PAPER_NOTE] if config.protocol == "paper" else [])]
    if config.folds > 1 and any(video.record.split for video in corpus.videos):
        notes.append("The folds are drawn from all videos, so the dataset's own split is not used.")
    if seen:
        notes.append(f"{len(seen)} groups of videos that the starting run has seen are used for training only.")
    return notes


def _new_model(config: Config, source: VideoSource, start: dict[str, Any] | None) -> AnticipationModule:
    L.seed_everything(config.seed, verbose=False)
    return checkpoints.build(config.architecture, config.model, source.frames, start)


def _adapt(module: AnticipationModule, data: VideoDataModule, corpus: Corpus) -> None:
    """Tell the model what it will train on, and have it remember that."""
    train, catalog = data.splits["train"], corpus.catalog
    uses_text = data.source.text or data.source.text_dropout < 1
    module.adapt(
        text=uses_text and any(video.record.text for video in train),
        gaze=any("gaze" in video.entries for video in train),
    )
    fitted_on = (corpus.identities(video) for video in (*train, *data.splits["val"]))
    module.card["seen"] = sorted(set(module.card["seen"]).union(*fitted_on))
    module.card["origins"] += [[catalog.namespace, origin] for origin in sorted(catalog.origins)]


def _fit(
    config: Config, module: AnticipationModule, data: VideoDataModule, history: History, folder: Path, **managed: Any
) -> Path:
    watch: dict[str, Any] = {"monitor": module.monitor, "mode": module.monitor_mode}
    best = ModelCheckpoint(folder, "best", save_weights_only=True, enable_version_counter=False, **watch)
    last = ModelCheckpoint(folder, "last", enable_version_counter=False, save_on_train_epoch_end=True)
    callbacks = [AnticipationCallback(), history, EarlyStopping(patience=module.patience, **watch), best, last]
    trainer = make_trainer(config.trainer, callbacks, enable_checkpointing=True, **managed)
    L.seed_everything(config.seed, verbose=False)  # Loading BERT draws numbers, but only the first time.
    trainer.fit(module, datamodule=data)
    if not best.best_model_path:
        raise UserError("Training ended before the first validation. Allow it more steps, epochs or time.")
    return Path(best.best_model_path)


def train(config: Config, out: Path, wandb: Mode) -> None:
    """Everything that can be refused is checked before the run's folder is made."""
    started = time.monotonic()
    source = find_source(config.dataset)(**config.data)
    probe = make_trainer(config.trainer)
    pass_size, passes = divide_batch(source, probe)
    start = read_start(config.init) if config.init else None
    module = _new_model(config, source, start)  # Before the slow part, as its options may be refused.
    corpus = prepare(source, source.read(config.seed))
    join_copies(corpus.videos)
    seen = seen_groups(start["roadrisk"], corpus) if start else set()
    folds = [VideoDataModule(source, splits, config.seed, pass_size) for splits in _split(config, source, corpus, seen)]
    notes = _notes(config, corpus, seen) + (overlap_notes(start["roadrisk"], corpus) if start else [])
    for note in notes:
        say(note, "bold yellow")
    for data in folds:
        # Folds' test rows are pooled, so a single fold's may be of one class.
        data.check_classes(["train", "val"] if config.folds > 1 else list(data.splits))
    _adapt(module, folds[0], corpus)

    folder, outcome = RunFolder(out), Outcome(config, corpus, notes)
    outcome.facts = {"precision": probe.precision, "parameters": sum(p.numel() for p in module.parameters())}
    if is_main_process():
        folder.create(config)
        names = [{split: [v.record.name for v in videos] for split, videos in d.splits.items()} for d in folds]
        folder.write("splits.json", {"folds": names, "skipped": corpus.skipped})
    with Dashboard(wandb, out, config, notes) as dashboard:
        for fold, data in enumerate(folds, 1):
            sizes = ", ".join(f"{len(videos)} {name}" for name, videos in data.splits.items())
            say(f"{f'Fold {fold} of {config.folds}' if config.folds > 1 else config.name}: {sizes} videos.")
            if fold > 1:
                _adapt(module := _new_model(config, source, start), data, corpus)
            history = History(fold)
            logger = dashboard.logger(f"fold{fold}" if config.folds > 1 else "")
            where = folder.checkpoint_folder(fold, config.folds)
            best = _fit(config, module, data, history, where, logger=logger, accumulate_grad_batches=passes)
            outcome.history += history.rows
            outcome.score(checkpoints.load(best), source, data.splits, fold)
        outcome.facts["seconds"] = round(time.monotonic() - started)
        outcome.publish(folder, dashboard)
