"""`fetch` against a local server that stalls, drops, refuses and changes its file."""

import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from roadrisk.core.errors import UserError
from roadrisk.datamodules import download

BODY, PIECE = random.Random(0).randbytes(10_000), 1000


class Handler(BaseHTTPRequestHandler):
    """Each request meets the next of the server's `faults`: a status, or a stall or a drop after one piece."""

    def do_GET(self):
        site = self.server
        fault = site.faults.pop(0) if site.faults else None
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if site.ranges else 0
        site.starts.append(start)
        if isinstance(fault, int) or start >= len(site.body):
            return self.send_error(fault or 416)
        self.send_response(206 if start else 200)
        self.send_header("ETag", f'"{hash(site.body)}"')
        self.send_header("Content-Length", len(site.body) - start)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(site.body) - 1}/{len(site.body)}")
        self.end_headers()
        self.wfile.write(site.body[start : start + PIECE] if fault else site.body[start:])
        return self.rfile.read() if fault == "stall" else None  # Until the client hangs up.


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "FIRST_WAIT_S", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.faults, server.starts, server.ranges = BODY, [], [], True
        server.fetch = lambda: download.fetch(f"http://127.0.0.1:{server.server_port}/a.csv", tmp_path / "a.csv")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def held(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_it_outlasts_any_number_of_faults_while_it_gains(site, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_S", 0.5)
    site.faults = [503, "stall", *["drop"] * 7, 429]
    assert site.fetch() and held(tmp_path) == {"a.csv": BODY}
    assert site.starts == sorted(site.starts) and site.starts[-1] > 6 * PIECE


@pytest.mark.parametrize(
    ("body", "start"), [(BODY, PIECE - 1), (BODY[::-1], 0), (BODY[:50], 0)], ids=["same", "new", "short"]
)
def test_a_later_command_resumes_only_the_same_edition(body, start, site, tmp_path):
    site.faults = ["drop", *[503] * (download.TRIES - 1)]
    with pytest.raises(UserError, match=r"503.*run the command again"):
        site.fetch()
    assert all(name.startswith(".") for name in held(tmp_path))
    site.body = body
    assert site.fetch() and held(tmp_path) == {"a.csv": body} and site.starts[-1] == start


def test_a_server_without_ranges_is_read_from_the_start(site, tmp_path):
    site.ranges, site.faults = False, ["drop"] * (download.TRIES + 1)
    with pytest.raises(UserError, match="broke off after 1000 of 10000"):
        site.fetch()
    assert site.fetch() and held(tmp_path) == {"a.csv": BODY}


def test_a_refusal_is_not_tried_again(site, tmp_path):
    site.faults = [404, 403]
    assert not site.fetch()
    with pytest.raises(UserError, match="403"):
        site.fetch()
    assert len(site.starts) == 2 and not held(tmp_path)
