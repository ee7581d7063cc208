"""`roadrisk test`: score a run's models on videos that they have not seen."""

from dataclasses import asdict
from pathlib import Path

from datamodules.console import is_main_process, say
from datamodules.errors import UserError
from datamodules.video.corpus import prepare
from datamodules.video.partition import join_copies
from datamodules.video.source import find_source
from experiments.config import Config
from experiments.run_folder import RunFolder
from experiments.scoring import Outcome, overlap_notes, seen_groups
from experiments.tracking import Dashboard, Mode
from experiments.training import PAPER_NOTE
from lightning_modules.anticipation import checkpoints


def evaluate(run: RunFolder, config: Config, out: Path, wandb: Mode) -> None:
    """Test on the dataset's test split, or on all of it where it has none.

    Each fold's model scores the videos that it has not seen. On the run's own data that gives its
    out-of-fold scores, and on other data the mean of all folds.
    """
    if out.resolve().is_relative_to(run.path.resolve()):
        raise UserError(f"--out {out}: lies inside the run, which stays as it is. Give another folder.")
    modules = [checkpoints.load(path) for path in run.best_checkpoints()]
    source = find_source(config.dataset)(**config.data)
    for name, trained in asdict(modules[0].frames).items():
        if getattr(source, name) != trained:
            raise UserError(f"--data.{name} {getattr(source, name)}: this model was trained with {trained}.")
    catalog = source.read(config.seed)
    catalog.records = [record for record in catalog.records if record.split == "test"] or catalog.records
    corpus = prepare(source, catalog)
    join_copies(corpus.videos)

    seen = [seen_groups(module.card, corpus) for module in modules]
    unseen = [[video for video in corpus.videos if video.record.group not in groups] for groups in seen]
    if not any(unseen):
        raise UserError(f"{run.path} was trained or validated on all of these videos. Give other data.")
    notes = [*catalog.notes, *overlap_notes(modules[0].card, corpus)]
    if config.protocol == "paper":
        notes.append(PAPER_NOTE)
    if known := len(corpus.videos) - len({video.record.name for videos in unseen for video in videos}):
        notes.append(f"{known} videos that the model was trained or validated on are left out.")
    for note in notes:
        say(note, "bold yellow")

    folder, outcome = RunFolder(out), Outcome(config, corpus, notes)
    outcome.facts = {"run": run.path.resolve().name, "trained_on": run.config()["dataset"]}
    for fold, (module, videos) in enumerate(zip(modules, unseen, strict=True), 1):
        if videos:
            say(f"Scoring {len(videos)} videos.")
            outcome.score(module, source, {"test": videos}, fold)
    if is_main_process():
        folder.create(config)
    with Dashboard(wandb, out, config, notes) as dashboard:
        outcome.publish(folder, dashboard)
