"""`roadrisk data`. Each job's code is imported when it is needed, so a table never loads the video stack."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from roadrisk.cli.options import MAX_SEED, Parser, subject
from roadrisk.core.errors import UserError, check_range
from roadrisk.core.registry import public_names
from roadrisk.datamodules.source import READERS, find_source

USAGE = "data DATASET"


def _draft(source: Any, out: Path) -> tuple[dict[str, Any], str]:
    from roadrisk.datamodules.video.readers.videos import draft_manifest
    from roadrisk.inference.video.inputs import find_videos

    videos, notes = find_videos(source.folder)
    draft_manifest(videos.values(), path := out if out.suffix.lower() == ".csv" else out / "manifest.csv")
    advice = "Fill in collision_s for each accident, and a group for clips of one drive. Then give it as --data.root."
    text = "\n".join([*notes, f"Drafted {path}, with {len(videos)} videos. {advice}"])
    return {"drafted": str(path), "videos": len(videos), "notes": notes}, text


def _videos(source: Any, options: dict[str, Any]) -> tuple[dict[str, Any], str]:
    from roadrisk.datamodules.video.corpus import prepare
    from roadrisk.datamodules.video.readers.videos import NoManifest
    from roadrisk.datamodules.video.summary import describe, summarise

    check_range("--seed", options["seed"], 0, MAX_SEED)
    try:
        catalog = source.read(options["seed"])
    except NoManifest:
        if options["out"] is None:
            raise
        return _draft(source, options["out"].expanduser())
    if options["out"]:
        raise UserError("--out: is for drafting a manifest, and these videos are listed already.")
    summary = summarise(source, catalog, options["seed"])
    if options["prepare"]:
        corpus = prepare(source, catalog)
        size = sum(entry.path.stat().st_size for video in corpus.videos for entry in video.entries.values())
        summary |= {
            "cache": {"folder": str(source.cache), "videos": len(corpus.videos), "bytes": size},
            "skipped": corpus.skipped,
            "notes": corpus.catalog.notes,
        }
    return summary, describe(summary)


def _table(source: Any, options: dict[str, Any]) -> tuple[dict[str, Any], str]:
    from roadrisk.datamodules.tabular.records import describe, summarise

    if options["download"]:
        source.download()
    summary = summarise(source.read())
    return summary, describe(summary)


def _objects(source: Any, options: dict[str, Any]) -> tuple[dict[str, Any], str]:
    from roadrisk.alerts.data.source import describe, summarise

    summary = summarise(source.read())
    return summary, describe(summary)


SUMMARIES = {"anticipation": _videos, "severity": _table, "geo_context": _objects}


def run(argv: Sequence[str]) -> None:
    dataset, argv = subject(argv, USAGE, "videos")
    reader = find_source(str(dataset))
    known = ", ".join(public_names(READERS))
    parser = Parser(USAGE, f"Say what a dataset holds and lacks. Datasets, each with its own --help: {known}.")
    parser.add("json", action="store_true", help="Print JSON.")
    if reader.task == "anticipation":
        parser.add("prepare", action="store_true", help="Check every video and build the frame cache.")
        parser.add("seed", type=int, default=0, help="Seed of the splits.")
        draft = "For videos without a manifest: the CSV file, or its folder, to draft."
        parser.add("out", type=Path | None, help=draft)
    elif reader.task == "severity":
        parser.add("download", action="store_true", help="First fetch the publisher's files into --data.root.")
    parser.add_section("data", reader)
    options = parser.parse(argv)
    summary, text = SUMMARIES[reader.task](reader(**options["data"]), options)
    print(json.dumps(summary, indent=1) if options["json"] else text)
