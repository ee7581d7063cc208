"""`roadrisk audit`."""

import roadrisk.cli.quiet  # noqa: F401  # isort: skip

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from roadrisk.analysis.audit.audited import Audited
from roadrisk.analysis.audit.report import audit_run
from roadrisk.cli.options import Parser, subject
from roadrisk.cli.run_arguments import OF_THE_MACHINE, folder_beside
from roadrisk.core.errors import check_range
from roadrisk.datamodules.source import Source, find_source
from roadrisk.experiments.run_folder import RunFolder

USAGE = "audit RUN"


def _source(run: RunFolder, places: dict[str, Any]) -> Source:
    """The run's own dataset with all of its options, which still hold if it has moved."""
    stored, parser = run.config(), Parser(USAGE, "")
    parser.add_section("data", reader := find_source(stored["dataset"]))
    data = {key: value for key, value in stored["data"].items() if key not in OF_THE_MACHINE}
    data |= {key: str(place) for key, place in places.items() if place and f"data.{key}" in parser.flags}
    return reader(**parser.parse([], {"data": data}, str(run.path / "config.yaml"))["data"])


def run(argv: Sequence[str]) -> None:
    name, argv = subject(argv, USAGE, "")
    parser = Parser(USAGE, "Check whether a run's result can be trusted. The run stays as it is.")
    parser.add_out()
    parser.add("data.root", type=Path | None, help="Where the run's data is now, if it has moved.")
    parser.add("data.cache_dir", type=Path | None, help="Video: where decoded frames are kept.")
    parser.add("videos", type=int, default=100, help="Video: at most this many test videos are scored again.")
    parser.add("by", type=str, default="", help="Further inputs to give results by, with commas between them.")
    options, folder = parser.parse(argv), RunFolder(Path(str(name)).expanduser())
    check_range("--videos", options["videos"], 1, 10**6)
    out = folder_beside(folder, options["out"], "audit")
    by = [word.strip() for word in options["by"].split(",") if word.strip()]
    audit_run(Audited(folder.path, partial(_source, folder, options["data"]), by), out, options["videos"])
