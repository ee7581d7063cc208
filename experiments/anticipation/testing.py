"""`roadrisk test` for video: score a run's models on videos that they have not seen."""

from pathlib import Path

from datamodules.console import say
from datamodules.errors import UserError
from datamodules.video.corpus import prepare
from datamodules.video.partition import join_copies
from datamodules.video.source import VideoSource
from experiments.anticipation.scoring import notes_on, publish, score, seen_groups
from experiments.config import Config
from experiments.fitting import check_inputs
from experiments.outcome import begin
from experiments.run_folder import RunFolder
from experiments.tracking import Mode
from lightning_modules import checkpoints


def evaluate(run: RunFolder, config: Config, source: VideoSource, out: Path, wandb: Mode) -> None:
    """Test on the dataset's test split, or on all of it where it has none.

    Each fold's model scores the videos that it has not seen. On the run's own data that gives its
    out-of-fold scores, and on other data the mean of all folds.
    """
    modules = [checkpoints.load(path) for path in run.best_checkpoints()]
    check_inputs(source, modules[0].frames)
    catalog = source.read(config.seed)
    catalog.records = [record for record in catalog.records if record.split == "test"] or catalog.records
    corpus = prepare(source, catalog)
    join_copies(corpus.videos)

    seen = [seen_groups(module.card, corpus) for module in modules]
    unseen = [[video for video in corpus.videos if video.record.group not in groups] for groups in seen]
    if not any(unseen):
        raise UserError(f"{run.path} was trained or validated on all of these videos, or on groups of their names.")
    notes, stills = notes_on(config, corpus, modules[0].card), []
    if known := len(corpus.videos) - len({video.record.name for videos in unseen for video in videos}):
        notes.append(f"{known} videos are left out: the model was trained or validated on them, or on their group.")
    with begin(config, out, wandb, notes, run) as outcome:
        for fold, (module, videos) in enumerate(zip(modules, unseen, strict=True), 1):
            if videos:
                say(f"Scoring {len(videos)} videos.")
                stills += score(outcome, fold, module, source, {"test": videos})
        publish(outcome, corpus, stills)
