"""Fetching a publisher's file. It gets its name once it is whole, and until then can be resumed."""

import http.client
import ssl
import time
import urllib.error
import urllib.request
from pathlib import Path

import tenacity
from rich.progress import DownloadColumn, Progress

from roadrisk.core.console import LOG_EVERY_S, console, say
from roadrisk.core.errors import UserError

TIMEOUT_S, TRIES, FIRST_WAIT_S = 60, 5, 1
CHUNK = 2**20


def _may_pass(error: BaseException) -> bool:
    """A full disk, a refusal or a malformed address would only fail again."""
    if isinstance(error, urllib.error.HTTPError):
        return error.code in (408, 416, 429) or error.code >= 500
    of_the_line = ConnectionError | TimeoutError | ssl.SSLError | urllib.error.URLError | http.client.HTTPException
    return isinstance(error, of_the_line) and not isinstance(error, ValueError)


class _Download:
    def __init__(self, url: str, path: Path) -> None:
        self.url, self.path, self.failures = url, path, 0
        self.partial, self.edition = (path.with_name(f".{path.name}.{kind}") for kind in ("partial", "edition"))

    def attempt(self) -> None:
        self.failures += 1
        # The last byte is asked for again, since a range may not be empty.
        start = max(0, self.partial.stat().st_size - 1) if self.partial.exists() and self.edition.exists() else 0
        request = urllib.request.Request(self.url, headers={"Range": f"bytes={start}-"} if start else {})
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_S) as response:
                self._receive(response, start if response.status == 206 else 0)
        except urllib.error.HTTPError as error:
            if error.code == 416:  # The file is now shorter than our part of it.
                self.edition.unlink(missing_ok=True)
            raise
        self.partial.replace(self.path)
        self.edition.unlink()

    def _receive(self, response: http.client.HTTPResponse, start: int) -> None:
        if (headers := response.headers).get_content_type() == "text/html":
            raise UserError(f"{self.url}: the server sent a web page, not the file.")
        total = start + int(headers["Content-Length"]) if "Content-Length" in headers else None
        total = int(headers["Content-Range"].rpartition("/")[2]) if start and "Content-Range" in headers else total
        edition = repr((self.url, total, headers["ETag"], headers["Last-Modified"]))
        if start and self.edition.read_text("utf-8") != edition:
            self.edition.unlink()
            raise ConnectionError("it has changed on the server, and starts afresh")
        say(f"Resuming {self.url} at {start / 1e6:.0f} MB" if start else f"Downloading {self.url}")
        bar = Progress(
            *Progress.get_default_columns(), DownloadColumn(), console=console, disable=not console.is_terminal
        )
        with bar, self.partial.open("r+b" if start else "wb") as out:
            self.edition.write_text(edition, "utf-8")
            task, logged = bar.add_task("", total=total, completed=out.seek(start)), time.monotonic()
            while chunk := response.read1(CHUNK):
                bar.advance(task, out.write(chunk))
                if start and out.tell() > start + 1:  # Only attempts that gain nothing count against it.
                    self.failures = 0
                if not console.is_terminal and time.monotonic() - logged > LOG_EVERY_S:
                    say(f"{self.path.name}: {out.tell() / 1e6:.0f} MB")
                    logged = time.monotonic()
            if total and out.tell() != total:
                raise ConnectionError(f"it broke off after {out.tell()} of {total} bytes")


def fetch(url: str, path: Path) -> bool:
    """Download `url` to `path`, unless that exists. False where the server has no such file."""
    if path.exists():
        say(f"{path.name} is already there.")
        return True
    download = _Download(url, path)
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        stop=lambda _: download.failures >= TRIES,
        wait=lambda _: FIRST_WAIT_S * 2**download.failures / 2,
        before_sleep=lambda state: say(f"{path.name}: {state.outcome and state.outcome.exception()}. Trying again."),
        reraise=True,
    )
    try:
        retrying(download.attempt)
    except (OSError, http.client.HTTPException, ValueError) as error:
        if isinstance(error, urllib.error.HTTPError) and error.code == 404:
            return False
        kept = " What has arrived is kept: run the command again." * download.edition.exists()
        raise UserError(f"{url}: cannot download it ({error}).{kept}") from error
    return True
