"""`roadrisk test`."""

import roadrisk.cli.quiet  # noqa: F401  # isort: skip

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datamodules.video.source import find_source
from experiments.config import Config
from experiments.run_folder import RunFolder, new_folder
from experiments.testing import evaluate
from roadrisk.cli.options import Parser, choose_dataset, peek, subject
from roadrisk.cli.train import for_other_dataset

USAGE = "test RUN"


def run(argv: Sequence[str]) -> None:
    name, argv = subject(argv, USAGE, None)
    folder, given = RunFolder(Path(name or "")), peek(argv, "dataset", "data.root")
    stored: dict[str, Any] = folder.config() if name else {"data": {}, "dataset": "videos"}
    dataset = choose_dataset(given, stored.get("dataset"), None)
    # The cache and the loaders belong to the machine that trained the run, which may be another.
    data = {key: value for key, value in stored["data"].items() if key not in ("cache_dir", "workers")}
    if dataset != stored.get("dataset"):
        data = for_other_dataset(data)
    elif "data.root" in given:
        data.pop("skip_bad", None)

    parser = Parser(USAGE, "Evaluate a run on videos that it has not seen. The run stays as it is.")
    parser.add("dataset", type=str, help="Default: the run's own.")
    parser.add_output()
    parser.add_section("data", find_source(dataset))
    parser.add("trainer.accelerator", type=str, default="auto", help="cpu, gpu or auto.")
    parser.add("trainer.devices", type=int | list[int], default=1, help="How many, or which.")
    options = parser.parse(argv, {"dataset": dataset, "data": data}, str(folder.path / "config.yaml"))
    out, wandb = options.pop("out"), options.pop("wandb")
    config = Config(**{key: value for key, value in stored.items() if key != "when"} | options)
    evaluate(folder, config, new_folder(out, f"{folder.path.resolve().name}-on-{dataset}"), wandb)
