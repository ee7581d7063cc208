"""`roadrisk test`."""

import roadrisk.cli.quiet  # noqa: F401  # isort: skip

from collections.abc import Sequence
from importlib import import_module

from roadrisk.cli.options import Parser
from roadrisk.cli.stored import parse_for_run
from roadrisk.core.errors import UserError

USAGE = "test RUN"


def run(argv: Sequence[str]) -> None:
    parser = Parser(USAGE, "Evaluate a run on data that it has not seen. The run stays as it is.")
    parser.add_wandb()
    parser.add("all_splits", action="store_true", help="Video: also score the dataset's training and validation parts.")
    parser.add("trainer.accelerator", type=str, default="auto", help="cpu, gpu or auto.")
    parser.add("trainer.devices", type=int | list[int], default=1, help="How many, or which.")
    folder, config, source, options = parse_for_run(parser, argv, USAGE, "videos", "on")
    if options["all_splits"] and source.task != "anticipation":
        raise UserError("--all_splits: is for video models only.")
    more = {"all_splits": True} if options["all_splits"] else {}
    testing = import_module(
        "roadrisk.alerts.testing" if source.task == "geo_context" else f"roadrisk.experiments.{source.task}.testing"
    )
    testing.evaluate(folder, config, source, options["out"], options["wandb"], **more)
