"""The roadrisk command: one module per subcommand, each of which imports only the libraries that it needs."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collections() -> Iterator[None]:
    """Up to a third of an import's time would go to collections that find nothing. Later ones skip what it made."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
