"""Whatever a run would refuse, before the first one starts. This also builds the caches that the runs share."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from roadrisk.core.console import with_progress
from roadrisk.core.errors import UserError
from roadrisk.datamodules.source import find_source
from roadrisk.experiments.config import Config, as_text
from roadrisk.experiments.fitting import new_model, read_start


class _Videos:
    def __init__(self, config: Config, source: Any, seeds: Sequence[int]) -> None:
        from roadrisk.datamodules.video.corpus import prepare
        from roadrisk.datamodules.video.datamodule import VideoDataModule
        from roadrisk.datamodules.video.partition import assign_splits, join_copies

        for seed in seeds:
            videos = prepare(source, source.read(seed)).videos
            join_copies(videos)
            for split_of in assign_splits([video.record for video in videos], source, seed, config.folds):
                names = ["train", "val", *["test"] * (config.folds == 1 and "test" in split_of.values())]
                splits = {name: [v for v in videos if split_of[v.record.group] == name] for name in names}
                VideoDataModule(source, splits, seed, 1).check_classes(names)
        self.has_text = any(video.record.text for video in videos)
        self.content = as_text(sorted((v.record.name, v.digest, v.record.text, repr(v.record.events)) for v in videos))

    def check_model(self, config: Config, source: Any, start: Any) -> None:
        uses_text = self.has_text and (source.text or source.text_dropout < 1)
        new_model(config, source.frames, start).adapt(text=uses_text, gaze=False)


class _Table:
    def __init__(self, config: Config, source: Any, seeds: Sequence[int]) -> None:
        from roadrisk.datamodules.tabular.partition import check_classes, split_rows

        self.records, needed = source.read(), ["train", "val"] if config.model["calibrate"] else ["train"]
        for seed in seeds:
            folds = split_rows(self.records, source, seed, config.folds)
            for splits in folds:
                check_classes(self.records, splits, needed)
        self.splits, self.content = folds[0], self.records.rows.sort("id").write_csv()

    def check_model(self, config: Config, source: Any, start: Any) -> None:
        from roadrisk.experiments.severity.learning import Learner

        Learner(config, source, self.records, self.splits, self.records.variables, start).new_model()


def check(configs: Mapping[str, Config], seeds: Sequence[int]) -> dict[str, str]:
    """Give a digest of each variant's data. Variants with the same data options read and split it once."""
    kinds: dict[str, Any] = {"anticipation": _Videos, "severity": _Table}
    tasks = {find_source(config.dataset).task for config in configs.values()}
    if len(tasks) > 1 or not tasks <= kinds.keys():
        raise UserError(f"A sweep compares video models or severity models. This one has: {', '.join(sorted(tasks))}.")
    data_of = {label: as_text([c.dataset, c.folds, c.plain()["data"]]) for label, c in configs.items()}
    digests: dict[str, str] = {}
    for label in with_progress(sorted(configs, key=data_of.__getitem__), len(configs), "Checking the variants"):
        config = configs[label]
        try:
            source = find_source(config.dataset)(**config.data)
            if data_of[label] not in digests:
                data = kinds[source.task](config, source, seeds)
                digests[data_of[label]] = hashlib.sha256(data.content.encode()).hexdigest()
            data.check_model(config, source, read_start(config.init) if config.init else None)
        except UserError as error:
            raise UserError(f"{label}: {error}") from error
    return {label: digests[options] for label, options in data_of.items()}
