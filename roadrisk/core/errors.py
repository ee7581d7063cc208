"""The one exception that the command line shows without a traceback, and checks that raise it."""

import difflib
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, get_args, get_origin

FLAG = re.compile(r"(?<![\w/-])--(?:(?:data|model|geo|trainer)\.(\w+)|(seed)\b)(?: (true|false)\b)?")


class UserError(Exception):
    """A mistake that the user can put right. The message names the file or option, and the cause.

    Messages are written with flags. They show them only on the command line, and in Python the arguments' names.
    """

    names_flags = False

    def __str__(self) -> str:
        return for_caller(super().__str__())


def for_caller(message: str) -> str:
    if UserError.names_flags:
        return message
    named = FLAG.sub(lambda flag: (flag[1] or flag[2]) + (f"={flag[3].title()}" if flag[3] else ""), message)
    return named.replace(" (DATA= with make)", "")


def option(name: str) -> str:
    """A model's option, for a message."""
    return f"--model.{name}"


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to a misspelt one, or all of them."""
    choices = sorted(known)
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), folded, n=1, cutoff=0.75)
    return f"Did you mean {folded[close[0]]}?" if close else f"Choose from: {', '.join(choices)}."


def check_range(flag: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise UserError(f"{flag} {value}: must be from {low:g} to {high:g}.")


def _words(hint: Any) -> list[Any]:
    return list(get_args(hint)) if get_origin(hint) is Literal else [w for part in get_args(hint) for w in _words(part)]


def check_words(section: str, hints: Mapping[str, Any], values: Mapping[str, Any]) -> None:
    """Refuse a word that its option's `Literal` does not list."""
    for name, value in values.items():
        known = [] if str in get_args(hints.get(name)) else _words(hints.get(name))
        for word in value if isinstance(value, list | tuple) else [value]:
            if known and isinstance(word, str) and word not in known:
                raise UserError(f"--{section}.{name} {word}: unknown. {suggest(word, map(str, known))}")
