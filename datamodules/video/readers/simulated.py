"""The embedded default: simulated scenes, written once as a `videos` dataset and read as one."""

from dataclasses import dataclass

from filelock import FileLock

from roadrisk.core.errors import UserError, check_range
from roadrisk.datamodules.source import SIMULATED_NOTE
from roadrisk.datamodules.video.readers.videos import read_manifest
from roadrisk.datamodules.video.records import Catalog
from roadrisk.datamodules.video.simulator import VERSION, write_dataset
from roadrisk.datamodules.video.source import VideoSource


@dataclass
class Simulated(VideoSource):
    """Simulated road scenes.

    Args:
        scenes: Number of videos. Half end in a collision.
        scene_seed: Seed of the scenes.
    """

    scenes: int = 240
    scene_seed: int = 0

    def read(self, seed: int) -> Catalog:
        if self.root is not None:
            raise UserError("--data.root was given, but the dataset is simulated. Name its --dataset.")
        check_range("--data.scenes", self.scenes, 1, 100_000)
        check_range("--data.scene_seed", self.scene_seed, 0, 2**32)
        namespace = f"simulated-v{VERSION}-seed{self.scene_seed}"
        folder = self.cache / f"{namespace}-{self.scenes}"
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if not (folder / "manifest.csv").exists():
                write_dataset(folder, self.scenes, self.scene_seed)
        return Catalog(read_manifest(folder, None), namespace, notes=[SIMULATED_NOTE], simulated=True)
