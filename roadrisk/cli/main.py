"""The entry point. A subcommand's module, and so torch, is imported only when it is asked for."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

import roadrisk
from roadrisk.core.errors import UserError

COMMANDS = {
    "data": "say what a dataset holds and lacks; build its cache",
    "train": "fit a recipe, test its best checkpoint and write a report",
    "test": "evaluate a run, also on other data",
    "sweep": "train a recipe over a grid of options and seeds, or regenerate a paper's table",
    "report": "compare runs",
    "audit": "check a run for leaks and shortcuts, against controls and by slice",
    "score": "measure anyone's predictions, from a table or from saved arrays",
    "predict": "score your own video, folder of videos or records",
    "calibrate": "set a video model's threshold from your own accident-free footage",
    "export": "write a video model as ONNX",
    "explain": "attribute a severity model's probabilities to its variables",
    "cache": "say what the cache holds, or clear it",
}


def _terminated(number: int, frame: object) -> None:
    """Unwind as for Ctrl-C, so that nothing half-written stays."""
    raise SystemExit(128 + number)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser("roadrisk", description=roadrisk.__doc__)
    parser.add_argument("--version", action="version", version=f"roadrisk {roadrisk.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    command = parser.parse_args(arguments[:1] or ["--help"]).command
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, _terminated)
    if command in ("predict", "calibrate"):  # torch's idle threads would spin on the cores that decode.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    before, UserError.names_flags = UserError.names_flags, True
    try:
        import_module(f"roadrisk.cli.{command}").run(arguments[1:])
    except (UserError, OSError) as error:
        print(f"roadrisk {command}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):  # As Lightning passes it on.
            return 130
        raise
    finally:
        UserError.names_flags = before
    return 0
