"""`roadrisk test`."""

import roadrisk.cli.quiet  # noqa: F401  # isort: skip

from collections.abc import Sequence

from roadrisk.cli.options import Parser
from roadrisk.cli.run_arguments import parse_for_run
from roadrisk.core.errors import UserError
from roadrisk.experiments.run import evaluate


def run(argv: Sequence[str]) -> None:
    parser = Parser("test RUN", "Evaluate a run on data that it has not seen. The run stays as it is.")
    parser.add_wandb()
    parser.add("all_splits", action="store_true", help="Video: also score the dataset's training and validation parts.")
    parser.add("trainer.accelerator", type=str, default="auto", help="cpu, gpu or auto.")
    parser.add("trainer.devices", type=int | list[int], default=1, help="How many, or which.")
    folder, config, source, options = parse_for_run(parser, argv, "videos", "on")
    if options["all_splits"] and source.task != "anticipation":
        raise UserError("--all_splits: is for video models only.")
    evaluate(folder, config, options["out"], options["wandb"], all_splits=options["all_splits"])
