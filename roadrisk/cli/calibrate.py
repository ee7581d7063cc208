"""`roadrisk calibrate`."""

import roadrisk.cli.quiet  # noqa: F401  # isort: skip

from collections.abc import Sequence

from roadrisk.cli.options import Parser
from roadrisk.cli.run_arguments import parse_for_model
from roadrisk.core.errors import UserError, check_range
from roadrisk.inference.video.calibration import calibrate
from roadrisk.inference.video.predictor import VideoPredictor

RATE = "false-alarms-per-hour"
ALWAYS_ON = 720  # An alarm that never stops counts so often in an hour.


def run(argv: Sequence[str]) -> None:
    parser = Parser("calibrate RUN INPUT", "Copy a video run, with a threshold set on accident-free footage.")
    parser.add(RATE, type=float | None, help="The most false alarms that an hour of such footage may raise.")
    folder, options = parse_for_model(parser, argv, "calibrated", video_only=True)
    if (rate := options[RATE.replace("-", "_")]) is None:
        raise UserError(f"--{RATE} is missing.")
    check_range(f"--{RATE}", rate, 1e-4, ALWAYS_ON)
    model = VideoPredictor(folder)
    calibrate(model, model.find(options["input"], options["data"]["fps"]), rate, options["out"])
