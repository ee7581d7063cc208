"""Options from constructors: a reader's for --data.*, a model's for --model.*, Lightning's for --trainer.*."""

import argparse
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NoReturn

import jsonargparse

from datamodules.errors import UserError, suggest

HELP = {"-h", "--help"}


class _Peek(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(message)


def peek(argv: Sequence[str], *flags: str) -> dict[str, str]:
    """The flags that decide which other flags exist."""
    parser = _Peek(add_help=False, allow_abbrev=False)
    for flag in flags:
        parser.add_argument(f"--{flag}", dest=flag, default=argparse.SUPPRESS)
    return vars(parser.parse_known_args(argv)[0])


def subject(argv: Sequence[str], usage: str, example: str | None) -> tuple[str | None, list[str]]:
    """The word after the command, and the rest. With only --help, `example` stands in for it."""
    if argv and not argv[0].startswith("-"):
        return argv[0], list(argv[1:])
    if HELP & set(argv):
        return example, list(argv)
    raise UserError(f"usage: roadrisk {usage} [options]")


def choose_dataset(given: Mapping[str, str], dataset: str | None, root: str | None) -> str:
    """The flag, else the recipe's dataset. A path always means real data, and no path the simulator."""
    if "dataset" in given:
        return given["dataset"]
    if dataset in (None, "simulated"):
        return "videos" if "data.root" in given or root else "simulated"
    return str(dataset)


class Parser:
    def __init__(self, usage: str, description: str) -> None:
        self.parser = jsonargparse.ArgumentParser(
            prog=f"roadrisk {usage}",
            usage="%(prog)s [options]",
            description=description,
            exit_on_error=False,
            allow_abbrev=False,
        )
        self.flags: list[str] = []

    def add(self, name: str, **settings: Any) -> None:
        self.parser.add_argument(f"--{name}", **settings)
        self.flags.append(name)

    def add_section(self, section: str, cls: type, skip: Collection[str] = ()) -> None:
        self.flags += self.parser.add_class_arguments(cls, section, skip=set(skip), instantiate=False)

    def add_output(self) -> None:
        self.add("out", type=Path | None, help="A new folder for the results. Default: one under runs/.")
        modes = Literal["offline", "online", "disabled"]
        self.add("wandb", type=modes, default="offline", help="Only `online` uploads anything.")

    def parse(self, argv: Sequence[str], defaults: Mapping[str, Any], origin: str) -> dict[str, Any]:
        """The flags on top of `defaults`, which came from the file `origin`."""
        for word in argv:
            flag = word.partition("=")[0].removeprefix("--")
            if word.startswith("--") and word not in HELP and flag not in self.flags:
                raise UserError(f"--{flag}: unknown option. {self._nearest(flag, '--')}")
        flat: dict[str, Any] = {}
        for key, value in defaults.items():
            flat |= {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
        for key in flat:
            if key not in self.flags:
                raise UserError(f"{origin}: unknown option {key}. {self._nearest(key, '')}")
        try:
            base = self.parser.parse_object(flat)
        except jsonargparse.ArgumentError as error:
            raise UserError(f"{origin}: {_brief(error, '')}") from error
        self.parser.set_defaults({key: base[key] for key in flat})
        try:
            return self.parser.parse_args(list(argv)).as_dict()
        except jsonargparse.ArgumentError as error:
            raise UserError(_brief(error, "--")) from error

    def _nearest(self, flag: str, dashes: str) -> str:
        hint = suggest(flag, self.flags)
        return hint.replace("mean ", f"mean {dashes}") if hint.endswith("?") else "See --help."


def _brief(error: Exception, dashes: str) -> str:
    return " ".join(str(error).split()).replace('Parser key "', dashes).replace('":', ":", 1)
