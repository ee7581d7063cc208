"""Fetching pretrained weights by name."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from roadrisk.core.errors import UserError


@cache
def _hub_answers() -> bool:
    from huggingface_hub import constants, get_session

    try:
        get_session().head(constants.ENDPOINT, timeout=15)
    except Exception:  # Offline mode, or whichever HTTP client the hub has.
        return False
    return True


def only_from_disk(name: str) -> bool:
    """Without a network, transformers would retry for minutes before it used the model that it has cached."""
    return Path(name).expanduser().is_dir() or not _hub_answers()


@contextmanager
def fetching(flag: str, name: str) -> Iterator[None]:
    """Turn whatever the hub's clients raise for a wrong name or a missing network into a message."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise UserError(
            f"{flag} {name}: cannot load this model ({cause})\n"
            "Check the name. The first use of a model needs access to huggingface.co."
        ) from error
