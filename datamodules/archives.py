"""The text files in a folder, packed or not."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from roadrisk.core.errors import UserError

TEXT = (".csv", ".tsv", ".txt", ".tab", ".psv")
MAX_UNPACKED_GB = 20
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def visible_files(root: Path) -> list[Path]:
    """At any depth, without what an operating system or an open spreadsheet leaves beside them."""
    hidden = (".", "__MACOSX", "~$")
    paths = (path for path in root.rglob("*") if path.is_file())
    return sorted(path for path in paths if not any(part.startswith(hidden) for part in path.relative_to(root).parts))


def holds_text(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in (*TEXT, ".zip") or (suffix in OPENERS and path.stem.lower().endswith(TEXT))


def _check_size(name: str, size: int, max_gb: float) -> None:
    if size > max_gb * 1e9:
        raise UserError(f"{name}: unpacks to more than the limit of {max_gb:g} GB.")


def streams(path: Path, name: str) -> Iterator[tuple[str, IO[bytes]]]:
    """The text file that `path` is, or those that it holds, each open in turn."""
    if path.suffix.lower() != ".zip":
        with OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
            yield name, stream
        return
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.lower().endswith(TEXT) and not member.startswith("__MACOSX"):
                _check_size(f"{path}/{member}", archive.getinfo(member).file_size, MAX_UNPACKED_GB)
                with archive.open(member) as packed:
                    yield f"{name}/{member}", packed


@contextmanager
def unpacking(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, OSError) as error:
        if getattr(error, "errno", None):  # The disk's fault, not the file's.
            raise
        raise UserError(f"{path}: cannot be unpacked ({error}). Download it again, or unpack it yourself.") from error


def chunks(name: str, stream: IO[bytes], max_gb: float) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(2**22):
        _check_size(name, size := size + len(chunk), max_gb)
        yield chunk
