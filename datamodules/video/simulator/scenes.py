"""What happens in a scene. Metres from the camera: x to the right, y down, z ahead."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

DURATION_S = 6.0
LANE_M = 3.5
BUMPER_M = 2.0  # How far ahead of the camera the car's front is.
HALF_WIDTH_M = 0.9
SIZES = {"car": (1.8, 1.5), "truck": (2.4, 3.0), "pedestrian": (0.6, 1.75)}  # width, height
LIGHTS = {"by day": 1.0, "under clouds": 0.8, "at dusk": 0.6}

Outcome = Literal["collision", "near miss", "quiet"]
Colour = tuple[float, float, float]
OUTCOMES: tuple[Outcome, ...] = ("collision", "near miss", "collision", "quiet")


@dataclass(frozen=True)
class Actor:
    """A road user at (x, z) at time `at_s`, moving at (vx, vz) relative to the camera."""

    kind: str
    colour: Colour
    x: float
    z: float
    vx: float
    vz: float
    at_s: float = 0.0

    def position(self, time_s: float) -> tuple[float, float]:
        return self.x + self.vx * (time_s - self.at_s), self.z + self.vz * (time_s - self.at_s)


@dataclass(frozen=True)
class Scene:
    outcome: Outcome
    actors: list[Actor]  # The first is the one that the driver watches, and that may be hit.
    speed: float
    light: str
    road_shade: float
    verge: Colour
    sentence: str
    collision_s: float | None


def _colour(rng: np.random.Generator) -> Colour:
    channels = rng.uniform(20, 235, 3)
    channels[rng.integers(3)] = rng.uniform(190, 255)
    return channels[0], channels[1], channels[2]


def make_scene(seed: int, index: int) -> Scene:
    """Scene `index` of a seed. The outcome moves the watched actor, and has no say in anything else."""
    rng = np.random.default_rng([seed, index])
    # Outcomes are balanced within each four scenes, in an order that the number does not give away.
    outcome = OUTCOMES[np.random.default_rng([seed, index // 4, 1]).permutation(4)[index % 4]]
    kind, light = str(rng.choice(list(SIZES), p=[0.5, 0.2, 0.3])), str(rng.choice(list(LIGHTS)))
    side, meet_s = rng.choice([-1.0, 1.0]), round(rng.uniform(1.6, DURATION_S - 0.2), 1)
    closing = rng.uniform(3.5, 6.0)
    drift = -side * (rng.uniform(0.6, 1.2) if kind == "pedestrian" else rng.uniform(0.0, 0.7))
    clear = HALF_WIDTH_M + SIZES[kind][0] / 2
    x, z, vx, vz = {
        "collision": (rng.uniform(-0.5, 0.5), BUMPER_M, drift, -closing),
        "near miss": (side * (clear + rng.uniform(0.9, 1.8)), BUMPER_M, drift / 3, -closing),
        "quiet": (side * rng.uniform(0, 4), rng.uniform(16, 30), drift / 3, -closing / 4),
    }[outcome]
    actors = [Actor(kind, _colour(rng), x, z, vx, vz, meet_s)]
    speed = closing if kind == "pedestrian" else closing + rng.uniform(0, 6)
    for _ in range(rng.integers(2, 6)):
        other = str(rng.choice(list(SIZES)))
        offset = rng.choice([-1, 1]) * rng.uniform(*((6.0, 8.0) if other == "pedestrian" else (4.2, 5.0)))
        passing = -speed if other == "pedestrian" else -rng.uniform(0, speed)
        actors.append(Actor(other, _colour(rng), offset, rng.uniform(12, 60), 0.0, passing))
    verge = (rng.uniform(60, 130), rng.uniform(100, 150), rng.uniform(50, 90))
    sentence = f"a {kind} is on the road ahead {light}"
    collision_s = meet_s if outcome == "collision" else None
    return Scene(outcome, actors, speed, light, rng.uniform(70, 115), verge, sentence, collision_s)
