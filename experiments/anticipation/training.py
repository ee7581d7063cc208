"""`roadrisk train` for video: fit each fold, test its best checkpoint, and report."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from roadrisk.callbacks.anticipation import AnticipationCallback
from roadrisk.core.console import is_main_process, say
from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.corpus import Corpus, Video, prepare
from roadrisk.datamodules.video.datamodule import VideoDataModule
from roadrisk.datamodules.video.partition import assign_splits, join_copies, thin
from roadrisk.datamodules.video.source import VideoSource
from roadrisk.experiments.anticipation.backbones import cache_features, standardise
from roadrisk.experiments.anticipation.scoring import notes_on, publish, score, seen_groups
from roadrisk.experiments.config import Config
from roadrisk.experiments.fitting import fit, new_model, read_start
from roadrisk.experiments.hardware import divide_batch, make_trainer
from roadrisk.experiments.outcome import begin
from roadrisk.experiments.tracking import Mode
from roadrisk.lightning_modules.anticipation.base import AnticipationModule

# Frames in one training pass. On a CPU they keep a run within 4 GB.
PASS_FRAMES = {"gpu": 800, "half": 100, "float32": 50}


def divide_windows(source: VideoSource, trainer_options: dict[str, Any]) -> tuple[int, int]:
    """Windows per pass, and passes per optimiser step."""
    trainer = make_trainer(trainer_options)
    on_gpu = trainer.strategy.root_device.type == "cuda"
    frames = PASS_FRAMES["gpu" if on_gpu else "float32" if trainer.precision == "32-true" else "half"]
    return divide_batch(source.batch_size, source.pass_size or max(1, frames // source.frames.window), trainer)


def _split(config: Config, source: VideoSource, corpus: Corpus, seen: set[str]) -> list[dict[str, list[Video]]]:
    records, folds = [video.record for video in corpus.videos], []
    for assignment in assign_splits(records, source, config.seed, config.folds, seen):
        splits = defaultdict[str, list[Video]](list, train=[], val=[])
        for video in corpus.videos:
            splits[assignment[video.record.group]].append(video)
        kept = thin([video.record for video in splits["train"]], source.train_fraction, config.seed)
        splits["train"] = [video for video in splits["train"] if video.record.group in kept]
        if seen and not splits["val"]:
            raise UserError(
                f"--init {config.init}: it has seen these videos, so none is left to validate on. Add new ones."
            )
        folds.append(dict(splits))
    return folds


def _adapt(module: AnticipationModule, data: VideoDataModule, corpus: Corpus, config: Config) -> None:
    """Tell the model what it will train on, and have it remember that."""
    train, catalog = data.splits["train"], corpus.catalog
    uses_text = data.source.text or data.source.text_dropout < 1
    module.adapt(
        text=uses_text and any(video.record.text for video in train),
        gaze=any("gaze" in video.entries for video in train),
    )
    unchanged = [] if data.source.augments_frames else train
    features = cache_features(module, [*unchanged, *data.splits["val"]], config.trainer)
    data.use(features)
    if not config.init:
        standardise(module, train, features if unchanged else None)
    fitted_on = (video.identities for video in (*train, *data.splits["val"]))
    module.card["seen"] = sorted(set(module.card["seen"]).union(*fitted_on))
    module.card["origins"] += [[catalog.namespace, origin] for origin in sorted(catalog.origins)]


def train(config: Config, source: VideoSource, out: Path, wandb: Mode, *, resume: bool = False) -> None:
    """Everything that can be refused is checked before the run's folder is made, and most before the cache is."""
    pass_size, passes = divide_windows(source, config.trainer)
    start = read_start(config.init) if config.init else None
    module = new_model(config, source.frames, start)
    catalog = source.read(config.seed)
    assign_splits(catalog.records, source, config.seed, config.folds)
    corpus = prepare(source, catalog)
    join_copies(corpus.videos)
    seen = seen_groups(start["roadrisk"], corpus) if start else set()
    folds = [VideoDataModule(source, splits, config.seed, pass_size) for splits in _split(config, source, corpus, seen)]
    for data in folds:
        # Folds' test rows are pooled, so a single fold's may be of one class.
        data.check_classes(["train", "val"] if config.folds > 1 else list(data.splits))
    _adapt(module, folds[0], corpus, config)

    notes, stills = notes_on(config, corpus, start["roadrisk"] if start else None), []
    if config.folds > 1 and any(video.record.split for video in corpus.videos):
        notes.append("The folds are drawn from all videos, so the dataset's own split is not used.")
    if source.train_fraction < 1:
        notes.append(f"Trained on {source.train_fraction:.0%} of the training groups.")
    if seen:
        notes.append(f"{len(seen)} groups of videos that the starting run has seen are used for training only.")
    with begin(config, out, wandb, notes, resume=resume) as outcome:
        if is_main_process():
            names = [{split: [v.record.name for v in videos] for split, videos in d.splits.items()} for d in folds]
            outcome.folder.write("splits.json", {"folds": names, "skipped": corpus.skipped})
        for fold, data in enumerate(folds, 1):
            say(f"{config.title(fold)}: {', '.join(f'{len(v)} {name}' for name, v in data.splits.items())} videos.")
            if fold > 1:
                _adapt(module := new_model(config, source.frames, start), data, corpus, config)
            best = fit(outcome, fold, module, data, AnticipationCallback(), passes)
            stills += score(outcome, fold, best, source, data.splits)
        publish(outcome, corpus, stills)
