"""From `roadrisk train` to the end of its first optimiser step, on a generated set laid out as MINI."""

import os
from pathlib import Path

import cv2
import numpy as np
import yaml

from benchmarks.process import timed
from roadrisk.datamodules.video.corpus import prepare
from roadrisk.datamodules.video.lotvs.folders import OLD_NUMBERING
from roadrisk.datamodules.video.readers.cap import Cap
from roadrisk.experiments.config import RECIPES

# MINI's videos, positive windows, videos with negatives, and negative windows.
MINI = {"training": (430, 1779, 88, 1534), "testing": (167, 587, 22, 223)}
SENTENCES = 74


def _frames(folder: Path, count: int, side: int, rng: np.random.Generator) -> None:
    """One picture per video, linked under each frame's name."""
    folder.mkdir(parents=True)
    first = folder / f"{folder.name}_frame_0.jpg"
    cv2.imwrite(str(first), cv2.resize(rng.integers(0, 255, (8, 8, 3), np.uint8), (side, side)))
    for frame in range(1, count):
        os.link(first, folder / f"{folder.name}_frame_{frame}.jpg")


def generate(root: Path, share: float) -> None:
    rng = np.random.default_rng(0)
    names = (f"{kind}/{number:03d}" for kind, count in OLD_NUMBERING.items() for number in range(1, count + 1))
    for phase, sizes in MINI.items():
        videos, positives, long_videos, negatives = (round(size * share) for size in sizes)
        lines = []
        for index, name in zip(range(videos), names, strict=False):
            toa = int(rng.integers(300, 420) if index < long_videos else rng.integers(150, 290))
            _frames(root / phase / "rgb_videos" / name, toa + 30, 224, rng)
            if phase == "training":
                _frames(root / phase / "focus_videos" / name, toa + 30, 64, rng)
            text = f"a vehicle makes manoeuvre {index % SENTENCES}"
            for end in toa + rng.integers(0, 30, len(range(index, positives, videos))):
                lines.append(f"{name} 1 {end - 149} {end} {toa},{text}")
            if index < long_videos:
                for start in rng.integers(0, toa - 288, len(range(index, negatives, long_videos))):
                    lines.append(f"{name} 0 {start} {start + 149} 151,{text}")
        (root / phase / f"{phase}.txt").write_text("\n".join(lines))


def run(scratch: Path) -> None:
    recipe = yaml.safe_load((RECIPES / "ear.yaml").read_text()) | {"architecture": "benchmarks.first_step.FirstStep"}
    (scratch / "ear.yaml").write_text(yaml.safe_dump(recipe))
    imports, _ = timed("-c", "import lightning, torch_geometric, wandb, transformers.models.bert.modeling_bert")
    print(f"importing the libraries alone: {imports:.1f} s")
    for share, protocols in ((0.1, ["strict"]), (1, ["strict", "paper"])):
        source = Cap(root=scratch / f"mini-{share}", cache_dir=scratch / "cache")
        generate(scratch / f"mini-{share}", share)
        videos = prepare(source, source.read(0)).videos
        size = f"{len(videos)} videos, {sum(len(video.record.windows) for video in videos)} windows"
        for protocol in protocols:
            seconds, memory = timed(
                *("-m", "roadrisk", "train", scratch / "ear.yaml", "--dataset", "cap", "--protocol", protocol),
                *(
                    "--data.root",
                    source.folder,
                    "--data.cache_dir",
                    source.cache,
                    "--out",
                    scratch / f"{protocol}-{share}",
                ),
            )
            print(
                f"{size}, {protocol}: {seconds:.1f} s ({seconds / imports:.1f}x the imports), {memory:.2f} GB",
                flush=True,
            )
