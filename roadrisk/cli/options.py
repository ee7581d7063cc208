"""Options from constructors: a reader's for --data.*, a model's for --model.*, Lightning's for --trainer.*."""

import argparse
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, Literal, NoReturn

import jsonargparse

from roadrisk.core.errors import UserError, suggest
from roadrisk.datamodules.source import Source, find_source
from roadrisk.experiments.config import is_simulated

HELP = {"-h", "--help"}
FLAG = re.compile(r"--.*|-[^\d ][^ ]*", re.DOTALL)  # -1,0,1 is a value, and not a flag.
MAX_SEED = 2**32 - 1
MAX_VALUE, MAX_BRACKETS = 4096, 100
SIMULATED = {"anticipation": "simulated", "severity": "simulated-table", "geo_context": "simulated-objects"}
WITH_A_PATH = {"anticipation": "videos", "severity": "table", "geo_context": "kitti"}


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


def choose_data(
    task: str, given: Mapping[str, str], recipe: Mapping[str, Any]
) -> tuple[str, type[Source], dict[str, Any]]:
    """The dataset, its reader, and those of the recipe's data options that still hold for it.

    A path always means real data, and no path the simulator.
    """
    old, data = recipe.get("dataset"), recipe["data"]
    dataset = given.get("dataset", old)
    if "dataset" not in given and (old is None or is_simulated(str(old))):
        dataset = WITH_A_PATH[task] if "data.root" in given or data.get("root") else SIMULATED[task]
    dataset = SIMULATED[task] if dataset == "simulated" else str(dataset)
    reader = find_source(dataset)
    if reader.task != task:
        raise UserError(f"--dataset {dataset}: is data for {reader.task} models, and this one is for {task}.")
    if changed := dataset != (old or dataset):
        # An option of one name may mean something else, as stats19's `features` and a table's do.
        theirs, ours = ({field.name: field.type for field in fields(cls)} for cls in (find_source(str(old)), reader))
        data = {key: value for key, value in data.items() if key in ours and theirs.get(key, ours[key]) == ours[key]}
    root = given.get("data.root", data.get("root"))
    if changed or (data.get("root") and Path(root).expanduser().resolve() != Path(data["root"]).resolve()):
        data = {key: value for key, value in data.items() if key not in reader.OF_THE_FOLDER}
    return dataset, reader, data


class Parser:
    def __init__(self, usage: str, description: str) -> None:
        self.parser = jsonargparse.ArgumentParser(
            prog=f"roadrisk {usage}",
            usage="%(prog)s [options]",
            description=description,
            exit_on_error=False,
            allow_abbrev=False,
        )
        self.usage, self.flags = usage, list[str]()
        self.lists: dict[str, bool] = {}

    def add(self, name: str, **settings: Any) -> None:
        self.parser.add_argument(f"--{name}", **settings)
        self.flags.append(name)

    def add_section(self, section: str, cls: type, skip: Collection[str] = ()) -> None:
        self.flags += self.parser.add_class_arguments(cls, section, skip=set(skip), instantiate=False)
        if issubclass(cls, Source):
            self.lists |= {f"{section}.{name}": name in cls.ADDING for name in cls.LISTS}

    def add_out(self) -> None:
        self.add("out", type=Path | None, help="A new folder for the results. Default: one under runs/.")

    def add_wandb(self) -> None:
        modes = Literal["offline", "online", "disabled"]
        self.add("wandb", type=modes, default="offline", help="Only `online` uploads anything.")

    def parse(self, argv: Sequence[str], defaults: Mapping[str, Any] | None = None, origin: str = "") -> dict[str, Any]:
        """The flags on top of `defaults`, which came from the file `origin`."""
        for word in argv:
            flag = re.sub(r"^(trainer\.\w+)[.+].*", r"\1", word.partition("=")[0].removeprefix("--"))  # Of a class.
            if word.startswith("--") and word not in HELP and flag not in self.flags:
                raise UserError(f"--{flag}: unknown option. {self._nearest(flag, '--')}")
        flat: dict[str, Any] = {}
        for key, value in (defaults or {}).items():
            flat |= {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
        for key in flat:
            if key not in self.flags:
                raise UserError(f"{origin}: unknown option {key}. {self._nearest(key, '')}")
        lists = {key: flat.pop(key) for key in self.lists if key in flat}
        argv, typed = _take_lists(argv, self.lists)
        for text in (*argv, *(value for value in flat.values() if isinstance(value, str))):
            if len(text) > MAX_VALUE or text.count("[") + text.count("{") > MAX_BRACKETS:  # Each is parsed as YAML.
                limit = f"{MAX_VALUE:,} characters and {MAX_BRACKETS} brackets"
                raise UserError(f"{text[:40]}...: past the limit of {limit}.")
        try:
            base = self.parser.parse_object(flat)
        except jsonargparse.ArgumentError as error:
            raise UserError(f"{origin}: {_brief(error, '')}") from error
        self.parser.set_defaults({key: v if "class_path" in str(v) else base[key] for key, v in flat.items()})
        try:
            options = self.parser.parse_args(argv).as_dict()
        except jsonargparse.ArgumentError as error:
            raise UserError(_brief(error, "--")) from error
        for key, value in (lists | typed).items():
            section, name = key.split(".")
            options[section][name] = value
        return options

    def _nearest(self, flag: str, dashes: str) -> str:
        hint = suggest(flag, self.flags)
        return hint.replace("mean ", f"mean {dashes}") if hint.endswith("?") else "See --help."


def _take_lists(argv: Sequence[str], flags: Mapping[str, bool]) -> tuple[list[str], dict[str, str | None]]:
    """The other words, and the text of those flags. Words that follow one, as a shell splits them, are its items."""
    rest: list[str] = []
    items: dict[str, list[str]] = {}
    words = rest  # Where the next word goes.
    for word in argv:
        flag, equals, value = word.removeprefix("--").partition("=")
        if word.startswith("--") and flag in flags:
            words = items[flag] = (items.get(flag, []) if flags[flag] else []) + ([value] if equals else [])
        else:
            words = rest if FLAG.fullmatch(word) else words
            words.append(word)
    # A comma goes between two words, unless they are parts of one item, as in `{none:` `0}`.
    texts = {flag: re.sub(r"(?<=[,:\[{=])\0|\0(?=[\]},=])", " ", "\0".join(words)) for flag, words in items.items()}
    return rest, {flag: None if text in ("", "null") else text.replace("\0", ",") for flag, text in texts.items()}


def _brief(error: Exception, dashes: str) -> str:
    return " ".join(str(error).split()).replace('Parser key "', dashes).replace('":', ":", 1)
