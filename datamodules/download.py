"""Fetching a publisher's file, whole or not at all."""

import http.client
import time
import urllib.error
import urllib.request
from pathlib import Path

from rich.progress import DownloadColumn, Progress

from roadrisk.core.console import LOG_EVERY_S, console, say
from roadrisk.core.errors import UserError
from roadrisk.core.files import atomic

TIMEOUT_S = 60
CHUNK = 2**20


def fetch(url: str, path: Path) -> bool:
    """Download `url` to `path`, unless that exists. False where the server has no such file."""
    if path.exists():
        say(f"{path.name} is already there.")
        return True
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_S) as response, atomic(path) as partial:
            if response.headers.get_content_type() == "text/html":
                raise UserError(f"{url}: the server sent a web page, not the file.")
            total = int(response.headers.get("Content-Length", 0)) or None
            say(f"Downloading {url}")
            bar = Progress(
                *Progress.get_default_columns(), DownloadColumn(), console=console, disable=not console.is_terminal
            )
            with bar, partial.open("wb") as out:
                task, logged = bar.add_task("", total=total), time.monotonic()
                while chunk := response.read(CHUNK):
                    bar.advance(task, out.write(chunk))
                    if not console.is_terminal and time.monotonic() - logged > LOG_EVERY_S:
                        say(f"{path.name}: {out.tell() / 1e6:.0f} MB")
                        logged = time.monotonic()
                if total and out.tell() != total:
                    raise UserError(f"{url}: the download broke off after {out.tell()} of {total} bytes. Try again.")
    except urllib.error.HTTPError as error:
        if error.code != 404:
            raise UserError(f"{url}: {error}") from error
        return False
    except (OSError, http.client.HTTPException, ValueError) as error:
        raise UserError(f"{url}: cannot download it ({error}).") from error
    return True
