"""The one exception that the command line shows without a traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake that the user can put right. The message names the file or flag, and the cause."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to a misspelt one, or all of them."""
    choices = sorted(known)
    folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), folded, n=1, cutoff=0.75)
    return f"Did you mean {folded[close[0]]}?" if close else f"Choose from: {', '.join(choices)}."


def check_range(flag: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise UserError(f"{flag} {value}: must be from {low:g} to {high:g}.")
