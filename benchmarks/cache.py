"""Building the frame cache from 720p H.264, beside decoding and filtering alone on all cores."""

import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.targets import record
from roadrisk.core.console import in_parallel
from roadrisk.datamodules.video.cache import preprocess
from roadrisk.datamodules.video.corpus import prepare
from roadrisk.datamodules.video.decoding import Decoder
from roadrisk.datamodules.video.readers.videos import Videos
from roadrisk.datamodules.video.simulator import make_scene, render, write_video

VIDEOS, SECONDS, FPS = 16, 6, 30


def film(folder: Path, index: int, seconds: int = SECONDS) -> Path:
    """A simulated scene at 720p, with grain."""
    scene, grain = make_scene(0, index), np.random.default_rng(0).integers(0, 12, (720, 1280, 3), np.uint8)
    images = (
        cv2.add(cv2.resize(render(scene, i / FPS), (1280, 720)), np.roll(grain, i, 1)) for i in range(seconds * FPS)
    )
    write_video(folder / f"{index}.mp4", (np.asarray(image) for image in images), FPS)
    return folder / f"{index}.mp4"


def run(scratch: Path) -> None:
    root = scratch / "videos"
    paths = list(in_parallel(partial(film, root), range(VIDEOS), "Filming"))
    (root / "manifest.csv").write_text("video,collision_s\n" + "".join(f"{path.name},\n" for path in paths))
    source = Videos(root=root, cache_dir=scratch / "cache")
    started = time.perf_counter()
    list(
        in_parallel(
            lambda path: sum(1 for _ in preprocess(Decoder(path, None), "frames", source.frames)), paths, "Decoding"
        )
    )
    alone = time.perf_counter() - started
    prepare(source, source.read(0))
    cached = time.perf_counter() - started - alone
    print(f"{VIDEOS * SECONDS / cached:.0f}x real time")
    record("Building the frame cache, over the speed of decoding and filtering alone", alone / cached, at_least=0.7)
