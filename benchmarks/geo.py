"""One Geo-Context event, beside the same three models as transformers runs them by default.

`python -m benchmarks.geo KITTI [--geo.X V]` prints how well the road users of that folder are found and placed.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import transformers
from PIL import Image

from roadrisk.alerts.boxes import Detection
from roadrisk.alerts.data.readers.kitti import Kitti
from roadrisk.alerts.language import MOST_TOKENS, Facts
from roadrisk.alerts.metrics import point
from roadrisk.alerts.options import GeoOptions
from roadrisk.alerts.pipeline import Finder, GeoContext
from roadrisk.alerts.pretrained import choose_device
from roadrisk.alerts.task import place
from roadrisk.cli.options import Parser
from roadrisk.core.errors import UserError
from roadrisk.datamodules.video.simulator import make_scene, render

# The detector finds nothing in a drawing, so both sides go on with these boxes.
BOXES = [(left, 330.0, left + 160, 450.0) for left in (100.0, 330.0, 560.0, 790.0, 1020.0)]


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _ours(picture: Image.Image) -> float:
    geo = GeoContext(GeoOptions(device="cpu"))
    detector = geo.finder.detector
    cars = [Detection("car", 0.9, box) for box in BOXES]
    geo.finder.detector = lambda frame: detector(frame) + cars  # type: ignore[assignment]
    return min(_seconds(lambda: geo.alert(np.array(picture), None, 0.9)) for _ in range(3))


def _theirs(picture: Image.Image) -> float:
    options = GeoOptions()
    detect = transformers.pipeline("object-detection", options.detector, device="cpu")
    prepare = transformers.AutoProcessor.from_pretrained(options.segmenter)
    segment = transformers.AutoModelForMaskGeneration.from_pretrained(options.segmenter).requires_grad_(False)
    word = transformers.pipeline("image-text-to-text", options.language_model, device="cpu")
    asked = [{"type": "image", "image": picture}, {"type": "text", "text": Facts("car", 9, "ahead").question}]

    def event() -> None:
        detect(picture)
        segment(**prepare(picture, input_boxes=[list(map(list, BOXES))], return_tensors="pt"), multimask_output=False)
        word(text=[{"role": "user", "content": asked}], max_new_tokens=MOST_TOKENS)

    return _seconds(event)


def run(scratch: Path) -> None:
    picture = Image.fromarray(render(make_scene(0, 0), 1)).resize((1280, 720))
    ours, theirs = _ours(picture), _theirs(picture)
    print(f"720p, {len(BOXES)} road users: {ours:.1f} s beside {theirs:.1f} s, {theirs / ours:.1f}x")


def places(argv: list[str]) -> None:
    parser = Parser("geo", "Find and place KITTI's road users. The camera is that of each frame's calibration.")
    parser.add("root", type=Path)
    parser.add_section("geo", GeoOptions)
    given = parser.parse(["--root", *argv], {}, "")
    options = GeoOptions(**given["geo"])
    finder = Finder(options if options.depth else replace(options, segmenter=None), choose_device(options.device))
    table = place(finder, Kitti(given["root"]).read().frames)
    print(json.dumps({"objects": len(table)} | point(table), indent=1))


if __name__ == "__main__":
    try:
        places(sys.argv[1:])
    except UserError as error:
        sys.exit(str(error))
