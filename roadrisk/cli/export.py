"""`roadrisk export`."""

import roadrisk.cli.quiet  # noqa: F401  # isort: skip

from collections.abc import Sequence

from roadrisk.cli.options import Parser
from roadrisk.cli.run_arguments import parse_for_model
from roadrisk.inference.video.export import export
from roadrisk.inference.video.predictor import VideoPredictor


def run(argv: Sequence[str]) -> None:
    parser = Parser("export RUN", "Write one step of a video model as ONNX, with what a caller needs to feed it.")
    folder, options = parse_for_model(parser, argv, "onnx", video_only=True)
    export(VideoPredictor(folder), options["out"])
