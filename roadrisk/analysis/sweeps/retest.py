"""A video run's models on its own splits once more, with other test-time options.

`roadrisk test` would score all that the models have not seen, and so also what --data.train_fraction left out.
"""

import json
from pathlib import Path

from roadrisk.experiments.anticipation import AnticipationTask, notes_on
from roadrisk.experiments.config import Config
from roadrisk.experiments.outcome import begin, labels
from roadrisk.experiments.run import run_folds
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.experiments.tracking import Mode
from roadrisk.lightning_modules import checkpoints


def retest(trained: Path, config: Config, out: Path, wandb: Mode) -> None:
    run, task = RunFolder(trained), AnticipationTask(config)
    videos = {video.record.name: video for video in task.data.read(task.data.source.read(config.seed))}
    splits, metrics = (json.loads((trained / name).read_bytes()) for name in ("splits.json", "metrics.json"))
    made_anew = [*notes_on(run.options()), *labels(run.options(), None)]
    notes = [*(note for note in metrics["provenance"]["notes"] if note not in made_anew), *notes_on(config)]
    folds = (
        task.data.with_splits({split: [videos[n] for n in names] for split, names in fold.items() if split != "train"})
        for fold in splits["folds"]
    )
    with begin(config, out, wandb, notes, run) as outcome:
        outcome.folder.write("splits.json", splits)
        run_folds(task, outcome, zip(map(checkpoints.load, run.best_checkpoints()), folds, strict=True))
