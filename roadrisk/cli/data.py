"""`roadrisk data`."""

import json
from collections.abc import Sequence
from typing import Any

from datamodules.registry import public_names
from datamodules.video.corpus import list_problems, prepare
from datamodules.video.source import READERS, find_source
from datamodules.video.summary import summarise
from roadrisk.cli.options import Parser, subject

USAGE = "data DATASET"
NAMES_SHOWN = 10


def run(argv: Sequence[str]) -> None:
    dataset, argv = subject(argv, USAGE, "videos")
    reader = find_source(str(dataset))
    known = ", ".join(public_names(READERS, folders=False))
    parser = Parser(USAGE, f"Say what a dataset holds and lacks. Datasets: {known}.")
    parser.add("json", action="store_true", help="Print JSON.")
    parser.add("prepare", action="store_true", help="Check every video and build the frame cache.")
    parser.add("seed", type=int, default=0, help="Seed of the splits.")
    parser.add_section("data", reader)
    options = parser.parse(argv, {}, "")
    source = reader(**options["data"])
    catalog = source.read(options["seed"])
    summary = summarise(source, catalog, options["seed"])
    if options["prepare"]:
        corpus = prepare(source, catalog)
        size = sum(entry.path.stat().st_size for video in corpus.videos for entry in video.entries.values())
        cache = {"folder": str(source.cache), "videos": len(corpus.videos), "bytes": size}
        summary |= {"cache": cache, "skipped": corpus.skipped}
    print(json.dumps(summary, indent=1) if options["json"] else _describe(summary))


def _describe(summary: dict[str, Any]) -> str:
    lines = [
        "{videos} videos in {groups} groups, with {events} accidents; {with_text} have a sentence "
        "and {with_gaze} gaze maps.".format_map(summary),
        f"{'split':8}{'videos':>8}{'positive':>10}{'negative':>10}",
        *(
            "{:8}{videos:8}{positive:10}{negative:10}".format(name, **counts)
            for name, counts in summary["splits"].items()
        ),
    ]
    if missing := summary["missing_videos"]:
        more = " ... (--json lists all)" if len(missing) > NAMES_SHOWN else ""
        lines.append(f"{len(missing)} videos are missing: {', '.join(missing[:NAMES_SHOWN])}{more}")
    if summary["refused"]:
        lines += [f"{len(summary['refused'])} videos cannot be used:", list_problems(summary["refused"])]
    if cache := summary.get("cache"):
        lines.append(f"{cache['videos']} videos are cached: {cache['bytes'] / 1e9:.2f} GB in {cache['folder']}.")
    return "\n".join(lines + summary["notes"])
