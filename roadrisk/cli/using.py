"""The arguments of commands that use a run's model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from roadrisk.cli.options import Parser, subject
from roadrisk.cli.stored import folder_beside
from roadrisk.core.errors import UserError
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.inference.loading import task_of


def parse_for_model(
    parser: Parser, argv: Sequence[str], usage: str, label: str | None, *, video_only: bool
) -> tuple[RunFolder, dict[str, Any]]:
    """The run, and the options with `out`, and `input` where the usage has one. Without a label, `out` is as given."""
    name, argv = subject(argv, usage, "")
    given, argv = subject(argv, usage, "") if "INPUT" in usage else (None, argv)
    if given is not None:
        parser.add("data.fps", type=float | None, help="Frame rate of folders of frames, and of bare streams.")
    parser.add_out()
    options, run = parser.parse(argv, {}, ""), RunFolder(Path(str(name)).expanduser())
    if task_of(run) != "anticipation" and video_only:
        raise UserError(f"{run.path}: is not a video model.")
    return run, options | {
        "input": given,
        "out": folder_beside(run, options["out"], label) if label else options["out"],
    }
