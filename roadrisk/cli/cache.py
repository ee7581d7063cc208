"""`roadrisk cache`."""

import json
from collections.abc import Sequence
from pathlib import Path

from roadrisk.cli.options import Parser
from roadrisk.core.errors import UserError
from roadrisk.datamodules.cache_folder import clear, locate, sizes

TITLES = {"frames": "decoded video", "features": "features of frozen backbones", "simulated": "simulated scenes"}


def run(argv: Sequence[str]) -> None:
    parser = Parser("cache", "Say what the cache holds, or clear it. Pretrained models are in Hugging Face's own.")
    parser.add("data.cache_dir", type=Path | None, help="Default: the user's cache folder.")
    parser.add("clear", action="store_true", help="Delete what roadrisk wrote there, unless a command is using it.")
    parser.add("json", action="store_true", help="Print JSON.")
    options = parser.parse(argv)
    folder = locate(given := options["data"]["cache_dir"])
    if given and not folder.is_dir():
        raise UserError(f"--data.cache_dir {given}: no such folder.")
    found = sizes(folder)
    if options["clear"]:
        clear(folder)
    lines = [f"{'Deleted from' if options['clear'] else 'In'} {folder}:"]
    lines += [f"{size / 1e6:>12,.1f} MB  {TITLES[kind]}" for kind, size in found.items()]
    summary = {"folder": str(folder), "bytes": found, "cleared": options["clear"]}
    print(json.dumps(summary, indent=1) if options["json"] else "\n".join(lines))
