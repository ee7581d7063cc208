"""The options of commands that take a finished run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from roadrisk.cli.options import Parser, choose_data, peek, subject
from roadrisk.core.errors import UserError
from roadrisk.datamodules.source import Source, find_source
from roadrisk.experiments.config import Config
from roadrisk.experiments.run_folder import RunFolder, new_folder
from roadrisk.inference.loading import task_of

# These belong to the machine that trained the run, which may be another.
OF_THE_MACHINE = ("cache_dir", "workers")


def folder_beside(run: RunFolder, out: Path | None, label: str) -> Path:
    """A new folder for what a command makes of a run."""
    out = new_folder(out, f"{run.path.resolve().name}-{label}")
    if out.resolve().is_relative_to(run.path.resolve()):
        raise UserError(f"--out {out}: lies inside the run, which stays as it is. Give another folder.")
    return out


def parse_for_run(
    parser: Parser, argv: Sequence[str], example: str, label: str
) -> tuple[RunFolder, Config, Source, dict[str, Any]]:
    """The run, its options with the data flags on top, that data, and the command's own options with `out`."""
    name, argv = subject(argv, parser.usage, None)
    run = RunFolder(Path(name or "").expanduser())
    stored: dict[str, Any] = run.config() if name else {"data": {}, "dataset": example}
    dataset, reader, data = choose_data(find_source(stored["dataset"]).task, peek(argv, "dataset", "data.root"), stored)
    parser.add("dataset", type=str, help="Default: the run's own.")
    parser.add_out()
    parser.add_section("data", reader)
    defaults = {"dataset": dataset, "data": {key: value for key, value in data.items() if key not in OF_THE_MACHINE}}
    options = parser.parse(argv, defaults, str(run.path / "config.yaml"))
    options["out"] = folder_beside(run, options["out"], f"{label}-{dataset}")
    changed: dict[str, Any] = {"dataset": dataset, "data": options["data"], "trainer": options.get("trainer", {})}
    config = replace(run.options(), **changed)
    return run, config, reader(**config.data), options


def parse_for_model(
    parser: Parser, argv: Sequence[str], label: str | None, *, video_only: bool
) -> tuple[RunFolder, dict[str, Any]]:
    """The run, and the options with `out`, and `input` where the usage has one. Without a label, `out` is as given."""
    name, argv = subject(argv, parser.usage, "")
    given, argv = subject(argv, parser.usage, "") if "INPUT" in parser.usage else (None, argv)
    if given is not None:
        parser.add("data.fps", type=float | None, help="Frame rate of folders of frames, and of bare streams.")
    parser.add_out()
    options, run = parser.parse(argv), RunFolder(Path(str(name)).expanduser())
    if task_of(run) != "anticipation" and video_only:
        raise UserError(f"{run.path}: is not a video model.")
    out = folder_beside(run, options["out"], label) if label else options["out"]
    return run, options | {"input": given, "out": out}
