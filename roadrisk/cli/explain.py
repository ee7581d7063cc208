"""`roadrisk explain`."""

import roadrisk.cli.quiet  # noqa: F401  # isort: skip

from collections.abc import Sequence

from roadrisk.analysis.explain.report import Method, explain
from roadrisk.cli.options import MAX_SEED, Parser
from roadrisk.cli.run_arguments import parse_for_run
from roadrisk.core.errors import UserError, check_range
from roadrisk.datamodules.tabular.source import TableSource


def run(argv: Sequence[str]) -> None:
    parser = Parser(
        "explain RUN", "Attribute a severity model's probabilities to its variables. The run stays as it is."
    )
    methods = "DeepSHAP where the model has rules for it, else permutation."
    parser.add("method", type=Method, default="auto", help=methods)
    parser.add("rows", type=int, default=300, help="Records to explain.")
    parser.add("background", type=int, default=48, help="Records to compare each with.")
    parser.add("seed", type=int, default=0, help="Seed of both samples.")
    folder, config, source, options = parse_for_run(parser, argv, "stats19", "explained")
    if not isinstance(source, TableSource):
        raise UserError(f"{folder.path}: is a video model. Its report shows where it looks.")
    for name, low, high in (("rows", 1, 10**6), ("background", 1, 10**4), ("seed", 0, MAX_SEED)):
        check_range(f"--{name}", options[name], low, high)
    explain(folder, config, source, *(options[name] for name in ("out", "method", "rows", "background", "seed")))
