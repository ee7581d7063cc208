"""Make the README's picture: python docs/alert_picture.py CAMERA_RUN.

DETR finds nothing in the simulator's drawings, so their true boxes stand in for it. All else is `predict`'s own.
"""

import sys
import tempfile
from pathlib import Path

from PIL import Image

import roadrisk
from roadrisk.alerts.boxes import Detection
from roadrisk.alerts.options import GeoOptions
from roadrisk.alerts.pipeline import GeoContext
from roadrisk.datamodules.video import simulator
from roadrisk.datamodules.video.decoding import Decoder
from roadrisk.datamodules.video.simulator import FPS, TIMES, make_scene, write_video
from roadrisk.inference.video import rendering
from roadrisk.inference.video.scores import Footage, score_file
from roadrisk.inference.video.step import Step

scenes = (make_scene(1, index) for index in range(1000))
scene = next(s for s in scenes if (s.collision_s or 0) > 5 and s.light == "by day" and s.actors[0].kind == "pedestrian")
step, context = Step(roadrisk.load(sys.argv[1]).modules, maps=True), GeoContext(GeoOptions(focal_px=simulator.FOCAL_PX))

with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as maps:

    def on_score(score, picture):
        rendering.store_map(maps, score.risk_map)
        if score.alert:
            boxes = [(actor.kind, simulator.box_of(actor, score.time_s)) for actor in scene.actors]
            context.finder.detector = lambda _: [Detection(kind, 1.0, box) for kind, box in boxes if box]
            score.alert.geo = context.alert(picture(None), score.risk_map, score.risk).plain()
            score.alert.text = score.alert.geo["text"]

    footage, rendered = Footage("scene", Path(scratch, "scene.mp4"), None), Path(scratch, "rendered.mp4")
    write_video(footage.path, (simulator.render(scene, time_s) for time_s in TIMES), FPS)
    score_file(step, footage, on_score=on_score)
    rendering.render(footage, step.frames.rate, maps, "   simulated", rendered)
    frames = list(Decoder(rendered, None).at_rate(FPS, None))
    Image.fromarray(frames[round(footage.alerts[-1].start_s * FPS)]).save(
        Path(__file__).with_name("alert.jpg"), quality=90
    )
