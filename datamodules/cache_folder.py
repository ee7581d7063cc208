"""The cache as a whole: where it is, who is using it, what it holds, and clearing it."""

import atexit
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from roadrisk.core.errors import UserError

USERS = "in-use"
OWN_LOCK = f"{uuid.uuid4().hex}.lock"
_ENTRY, _SCENES = r"frames/[0-9a-f]{2}", r"simulated-v\d+-seed\d+-\d+"
# All that roadrisk writes there. The folder may be one of the user's, so nothing else is ever deleted.
FOLDERS = re.compile(rf"frames|{_ENTRY}|{_SCENES}(/videos|/gaze)?")
KINDS = {
    "frames": re.compile(rf"{_ENTRY}/[0-9a-f]{{32}}\.(u8|json|lock)"),
    "features": re.compile(rf"{_ENTRY}/[0-9a-f]{{32}}\.[0-9a-f]{{24}}\.(f16|lock)"),
    "simulated": re.compile(rf"{_SCENES}/(camera\.json|manifest\.csv|objects\.csv|\.lock|(videos|gaze)/\d{{5}}\.mp4)"),
}

_signed_in: set[Path] = set()


def locate(given: Path | None) -> Path:
    return (given or user_cache_path("roadrisk")).expanduser().resolve()


def _gate(folder: Path) -> FileLock:
    """Held while the cache is cleared, and while a process signs in."""
    return FileLock(folder / USERS / "gate")


def sign_in(folder: Path) -> None:
    """Keep the cache from being cleared for as long as this process lives. A run reads its files to the end."""
    with suppress(OSError), _gate(folder):  # A cache that is complete may be read-only.
        if folder not in _signed_in:
            lock = FileLock(folder / USERS / OWN_LOCK, thread_local=False)
            lock.acquire()
            _signed_in.add(folder)
            atexit.register(_sign_out, lock)


def _sign_out(lock: FileLock) -> None:
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)


def _other_users(folder: Path) -> int:
    users = 0
    for path in (folder / USERS).glob(f"{'[0-9a-f]' * 32}.lock"):
        if path.name != OWN_LOCK:
            try:
                _sign_out(FileLock(path, blocking=False).acquire().lock)  # Its process was killed.
            except Timeout:
                users += 1
    return users


def _walk(folder: Path, within: str = "") -> Iterator[tuple[str | None, Path]]:
    """Our files with their kind, and after them their folder with none. Links are not followed."""
    for entry in list(os.scandir(folder)):
        name = within + entry.name
        if entry.is_dir(follow_symlinks=False) and FOLDERS.fullmatch(name):
            yield from _walk(Path(entry), f"{name}/")
            yield None, Path(entry)
        elif entry.is_file(follow_symlinks=False):
            whole = within + re.sub(r"^\.(.+)\.partial$", r"\1", entry.name)
            yield from ((kind, Path(entry)) for kind, pattern in KINDS.items() if pattern.fullmatch(whole))


def sizes(folder: Path) -> dict[str, int]:
    """The bytes of each kind."""
    found = dict.fromkeys(KINDS, 0)
    for kind, path in _walk(folder) if folder.is_dir() else []:
        with suppress(FileNotFoundError):  # A running job has just renamed it.
            if kind:
                found[kind] += path.stat().st_size
    return found


def clear(folder: Path) -> None:
    if not (folder.is_dir() and any(_walk(folder))):
        return
    with _gate(folder):
        if users := _other_users(folder):
            raise UserError(f"{folder}: in use by {users} running job(s), so nothing was deleted. Try again later.")
        # First what marks scenes as complete, in case this is interrupted.
        for kind, path in sorted(_walk(folder), key=lambda found: found[1].name != "manifest.csv"):
            if kind:
                path.unlink()
            elif not any(path.iterdir()):
                path.rmdir()
