"""A video run's models on its own splits once more, with other test-time options.

`roadrisk test` would score all that the models have not seen, and so also what --data.train_fraction left out.
"""

import json
from pathlib import Path

from roadrisk.datamodules.video.corpus import prepare
from roadrisk.datamodules.video.partition import join_copies
from roadrisk.datamodules.video.source import VideoSource
from roadrisk.experiments.anticipation.scoring import notes_on, publish, score
from roadrisk.experiments.config import Config
from roadrisk.experiments.outcome import begin, labels
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.experiments.tracking import Mode
from roadrisk.lightning_modules import checkpoints


def retest(trained: Path, config: Config, source: VideoSource, out: Path, wandb: Mode) -> None:
    run, corpus = RunFolder(trained), prepare(source, source.read(config.seed))
    join_copies(corpus.videos)
    videos = {video.record.name: video for video in corpus.videos}
    splits, metrics = (json.loads((trained / name).read_bytes()) for name in ("splits.json", "metrics.json"))
    before = Config(**{key: value for key, value in run.config().items() if key != "when"})
    made_anew = [*notes_on(before, corpus, None), *labels(before, None)]
    notes = [*notes_on(config, corpus, None), *(n for n in metrics["provenance"]["notes"] if n not in made_anew)]
    with begin(config, out, wandb, notes, run) as outcome:
        outcome.folder.write("splits.json", splits)
        stills = []
        for fold, (path, names) in enumerate(zip(run.best_checkpoints(), splits["folds"], strict=True), 1):
            parts = {split: [videos[name] for name in names[split]] for split in names}
            stills += score(outcome, fold, checkpoints.load(path), source, parts)
        publish(outcome, corpus, stills)
