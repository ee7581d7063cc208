"""Fetching pretrained weights by name."""

from collections.abc import Iterator
from contextlib import contextmanager

from datamodules.errors import UserError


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
