"""`roadrisk report`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from roadrisk.cli.options import Parser, subject
from roadrisk.core.errors import UserError, suggest

USAGE = "report RUN..."


def add_test_options(parser: Parser) -> None:
    parser.add("against", type=str | None, help="The variant that the others are tested against, by its label.")
    parser.add("metrics", type=str | None, help="The figures to test, such as auc,log_loss. Default: the headline.")


def metric_names(text: str | None) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in text.split(","))) if text else []


def choose_reference(label: str | None, labels: Sequence[str]) -> str | None:
    if label is not None and label not in labels:
        raise UserError(f"--against {label}: no such variant. {suggest(label, labels)}")
    return label


def run(argv: Sequence[str]) -> None:
    subject(argv, USAGE, None)
    paths = list(takewhile(lambda word: not word.startswith("-"), argv))
    parser = Parser(USAGE, "Compare runs, outputs of `roadrisk test` or sweeps with the first. They stay as they are.")
    parser.add_out()
    add_test_options(parser)
    options = parser.parse(argv[len(paths) :])

    from roadrisk.analysis.comparison.report import publish
    from roadrisk.analysis.comparison.runs import gather
    from roadrisk.experiments.run_folder import new_folder

    out = new_folder(options["out"], "report")
    study = gather([Path(path).expanduser() for path in paths])
    against = choose_reference(options["against"], list(study.variants)) or study.against
    publish(replace(study, against=against, metrics=metric_names(options["metrics"]) or study.metrics), out)
