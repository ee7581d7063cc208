"""Whatever a run would refuse, before the first one starts. This also builds the caches that the runs share."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from roadrisk.core.console import with_progress
from roadrisk.core.errors import UserError
from roadrisk.datamodules.source import find_source
from roadrisk.experiments.config import Config, as_text
from roadrisk.experiments.task import task_of


def _content(data: Any) -> str:
    if data.SOURCE.task == "severity":
        return data.records.rows.sort("id").write_csv()
    return as_text(
        sorted(
            (v.record.name, v.digest, v.record.text, repr(v.record.parts or v.record.events))
            for v in data.corpus.videos
        )
    )


def check(configs: Mapping[str, Config], seeds: Sequence[int]) -> dict[str, str]:
    """Give a digest of each variant's data. Variants with the same data options read and split it once."""
    tasks = {find_source(config.dataset).task for config in configs.values()}
    if len(tasks) > 1 or not tasks <= {"anticipation", "severity"}:
        raise UserError(f"A sweep compares video models or severity models. This one has: {', '.join(sorted(tasks))}.")
    data_of = {label: as_text([c.dataset, c.folds, c.plain()["data"]]) for label, c in configs.items()}
    digests: dict[str, str] = {}
    for label in with_progress(sorted(configs, key=data_of.__getitem__), len(configs), "Checking the variants"):
        try:
            task = task_of(configs[label])
            if data_of[label] not in digests:
                task.data.serve(task.new_model(task.data) if task.config.init or task.MODEL_FIRST else None)
                for seed in seeds:
                    task.data.seed = seed
                    data = task.data.folds(task.config.folds)[0]
                digests[data_of[label]] = hashlib.sha256(_content(data).encode()).hexdigest()
            task.check(task.new_model(data), data)
        except UserError as error:
            raise UserError(f"{label}: {error}") from error
    return {label: digests[options] for label, options in data_of.items()}
