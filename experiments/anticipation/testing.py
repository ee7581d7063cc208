"""`roadrisk test` for video: score a run's models on videos that they have not seen."""

from dataclasses import replace
from pathlib import Path

from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.corpus import Corpus, prepare
from roadrisk.datamodules.video.partition import join_copies
from roadrisk.datamodules.video.records import Catalog
from roadrisk.datamodules.video.source import VideoSource
from roadrisk.experiments.anticipation.scoring import notes_on, publish, score, seen_groups
from roadrisk.experiments.config import Config
from roadrisk.experiments.fitting import check_inputs
from roadrisk.experiments.outcome import begin
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.experiments.tracking import Mode
from roadrisk.lightning_modules import checkpoints


def _choose(source: VideoSource, catalog: Catalog, all_splits: bool) -> tuple[Corpus, list[str]]:
    """The videos to test on, and notes on how they differ from the dataset's whole test split."""
    listed = [record for record in catalog.records if record.split == "test"]
    others = [record for record in catalog.records if record.split != "test"]
    if all_splits or not listed:
        mixed = listed and others
        return prepare(source, catalog), ["All splits are scored, not the test split alone."] if mixed else []
    absent, spare = sum(not r.path.exists() for r in listed), sum(r.path.exists() for r in others)
    hint = f" {spare} videos of the other splits are here: --all_splits scores those too." if absent and spare else ""
    try:
        corpus = prepare(source, replace(catalog, records=listed))
    except UserError as error:
        raise UserError(f"{error}\nOnly the test split was looked at.{hint}" if hint else error) from error
    partial = f"PARTIAL TEST SPLIT: {len(corpus.videos)} of its {len(listed)} videos can be used.{hint}"
    return corpus, [partial] if corpus.skipped else []


def evaluate(
    run: RunFolder, config: Config, source: VideoSource, out: Path, wandb: Mode, all_splits: bool = False
) -> None:
    """Test on the dataset's test split, or on all of it where it has none or `all_splits` is set.

    Each fold's model scores the videos that it has not seen. On the run's own data that gives its
    out-of-fold scores, and on other data the mean of all folds.
    """
    modules = [checkpoints.load(path) for path in run.best_checkpoints()]
    check_inputs(source, modules[0].frames)
    catalog = source.read(config.seed)
    corpus, notes = _choose(source, catalog, all_splits)
    join_copies(corpus.videos)

    seen = [seen_groups(module.card, corpus) for module in modules]
    unseen = [[video for video in corpus.videos if video.record.group not in groups] for groups in seen]
    if not any(unseen):
        raise UserError(f"{run.path} was trained or validated on all of these videos, or on groups of their names.")
    card, stills = modules[0].card, []
    trained_here = any(namespace == catalog.namespace for namespace, _ in card["origins"])
    notes += [note for note in notes_on(config, corpus, card) if trained_here or note != catalog.split_note]
    if known := len(corpus.videos) - len({video.record.name for videos in unseen for video in videos}):
        notes.append(f"{known} videos are left out: the model was trained or validated on them, or on their group.")
    with begin(config, out, wandb, notes, run) as outcome:
        for fold, (module, videos) in enumerate(zip(modules, unseen, strict=True), 1):
            if videos:
                say(f"Scoring {len(videos)} videos.")
                stills += score(outcome, fold, module, source, {"test": videos})
        publish(outcome, corpus, stills)
