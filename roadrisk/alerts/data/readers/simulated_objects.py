"""The embedded default: one frame of each simulated scene, with the true positions."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from roadrisk.alerts.data.records import Camera, Frame, Frames, Label
from roadrisk.alerts.data.source import ObjectSource
from roadrisk.core.errors import UserError, check_range
from roadrisk.datamodules.source import SIMULATED_NOTE
from roadrisk.datamodules.video import simulator
from roadrisk.datamodules.video.simulator import DURATION_S, VERSION, make_scene

CAMERA = Camera(simulator.FOCAL_PX, simulator.WIDTH / 2, simulator.HEIGHT / 2, simulator.CAMERA_HEIGHT_M)


@dataclass
class SimulatedObjects(ObjectSource):
    """Simulated road scenes.

    Args:
        scenes: Number of frames.
        scene_seed: Seed of the scenes.
    """

    PHOTOGRAPHS = False

    scenes: int = 32
    scene_seed: int = 0

    def read_all(self) -> Frames:
        if self.root is not None:
            raise UserError("--data.root was given, but the dataset is simulated. Name its --dataset.")
        check_range("--data.scenes", self.scenes, 1, 100_000)
        check_range("--data.scene_seed", self.scene_seed, 0, 2**32)
        return Frames([self._frame(index) for index in range(self.scenes)], [SIMULATED_NOTE])

    def _frame(self, index: int) -> Frame:
        scene = make_scene(self.scene_seed, index)
        time_s = np.random.default_rng([self.scene_seed, index, 2]).uniform(0, scene.collision_s or DURATION_S)
        labels = []
        for actor in scene.actors:
            if box := simulator.box_of(actor, time_s):
                left, top, right, bottom = np.clip(box, 0, [simulator.WIDTH, simulator.HEIGHT] * 2).tolist()
                x, z = actor.position(time_s)
                labels.append(Label(actor.kind, (left, top, right, bottom), float(z), float(x)))
        identity = f"simulated-v{VERSION}-seed{self.scene_seed}-{index}"
        return Frame(f"{index:05d}", identity, identity, CAMERA, labels, partial(simulator.render, scene, time_s))
