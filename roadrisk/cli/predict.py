"""`roadrisk predict`."""

import roadrisk.cli.quiet  # noqa: F401  # isort: skip

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from roadrisk.alerts.options import GeoOptions
from roadrisk.cli.options import Parser
from roadrisk.cli.run_arguments import folder_beside, parse_for_model
from roadrisk.core.console import say
from roadrisk.core.errors import UserError
from roadrisk.experiments.run_folder import RunFolder
from roadrisk.inference.loading import predictor, task_of

USAGE, LABEL = "predict RUN INPUT", "predicted"


def _videos(run: RunFolder, options: dict[str, Any]) -> None:
    from roadrisk.inference.video.results import Results, claim, job_of

    geo = GeoOptions(**options["geo"])
    if options["alerts"] != "geo" and geo != GeoOptions():
        raise UserError("--geo.* options need --alerts geo.")
    with claim(job_of(run, options), options["out"], partial(folder_beside, run, options["out"], LABEL)) as progress:
        model = predictor(run.path)
        results = Results(model, progress, preview=options["preview"], render=options["render"])
        results.write(model.find(options["input"], options["data"]["fps"]), geo if options["alerts"] == "geo" else None)


def _records(run: RunFolder, options: dict[str, Any]) -> None:
    if options["render"] or options["alerts"] != "plain":
        raise UserError(f"--render and --alerts are for video, and {run.path} is not a video model.")
    out, model = folder_beside(run, options["out"], LABEL), predictor(run.path)
    scores = model.predict(options["input"])
    if scores.is_empty():
        raise UserError(f"{options['input']}: has no records to score. {' '.join(model.notes)}")
    RunFolder(out).write_all({"scores.csv": scores})
    counts = scores["predicted"].value_counts(sort=True).iter_rows()
    print(f"{len(scores):,} records: {', '.join(f'{count:,} {name}' for name, count in counts)}.")
    for note in model.notes:
        say(note, "yellow")
    say(f"Scores: {out / 'scores.csv'}")


def run(argv: Sequence[str]) -> None:
    parser = Parser(USAGE, "Score a video, a folder of videos or of frames, or crash records.")
    parser.add("render", action="store_true", help="Also write each video with its map, curve and alerts drawn on.")
    parser.add("alerts", type=Literal["plain", "geo"], default="plain", help="geo names and places the road user.")
    parser.add("preview", type=bool, default=True, help="Write the small copies that the page plays.")
    parser.add_section("geo", GeoOptions)
    folder, options = parse_for_model(parser, argv, None, video_only=False)
    (_videos if task_of(folder) == "anticipation" else _records)(folder, options)
