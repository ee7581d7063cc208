"""Writing files so that no reader ever sees half of one, and reading users' text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import charset_normalizer

from roadrisk.core.errors import UserError

MAX_TEXT_MB, MAX_LINES = 64, 1_000_000


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a path to write to, which becomes `path` only if the block ends well."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_text(path: Path, max_mb: float = MAX_TEXT_MB) -> str:
    """The text of a list, manifest or recipe, with Unix line ends."""
    if not path.is_file():
        raise UserError(f"{path}: no such file.")
    if path.stat().st_size > max_mb * 2**20:
        raise UserError(f"{path}: larger than the limit of {max_mb:g} MB for such a file.")
    if (text := decode(path, path.read_bytes())).count("\n") > MAX_LINES:
        raise UserError(f"{path}: longer than the limit of {MAX_LINES:,} lines for such a file.")
    return text


def decode(path: Path, content: bytes) -> str:
    """The text in the bytes of that file, with Unix line ends."""
    text = charset_normalizer.from_bytes(content, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None:
        raise UserError(f"{path}: not a text file. Save it as UTF-8.")
    return str(text).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
