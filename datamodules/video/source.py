"""The base of every video dataset: the `--data.*` options, and the one method that a reader adds."""

from abc import abstractmethod
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from roadrisk.core.errors import UserError, check_range
from roadrisk.datamodules.cache_folder import locate, sign_in
from roadrisk.datamodules.source import Source
from roadrisk.datamodules.video.records import Catalog

Augment = Literal["crop", "flip", "relight", "blur_gaze"]
OF_FRAMES: tuple[Augment, ...] = ("crop", "flip", "relight")


@dataclass(frozen=True)
class FrameSpec:
    """How video becomes a model's input. It travels in the checkpoint."""

    size: int = 224
    rate: float = 5.0
    window_s: float = 5.0
    bilateral: bool = True
    motion: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, self.size, 7 if self.motion else 3

    @property
    def window(self) -> int:
        """Frames in a window."""
        return round(self.window_s * self.rate)

    @property
    def options(self) -> dict[str, Any]:
        return self.plain()

    def plain(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "FrameSpec":
        return cls(**plain)


@dataclass
class VideoSource(Source):
    """Options of a video dataset.

    Args:
        fps: Frame rate of videos that are folders of frames.
        conventional: Use the frame rate and accident time that papers assume for the dataset, where they differ.
        split: Where a published split divides source videos, as CCD's does: draw one by source video, or use it.
        size: Side of the square that frames are resized to, a multiple of 32.
        rate: Frames per second that the model sees.
        window_s: Seconds of the past that a score is made from.
        bilateral: Apply the bilateral filter.
        motion: Add each frame's optical flow, for a model that takes it.
        cache_dir: Where decoded frames are kept. Default: the user's cache folder.
        batch_size: Windows per optimiser step, over all devices.
        pass_size: Windows per forward pass; gradients add up to the batch. Default: what suits the device.
        windows: Draw training windows afresh in each epoch, or use those that the dataset lists.
        labels: Label each frame by its time to the accident, or all of a window alike as CAP does.
        augment: What is done to training windows: a list, or true for crop, flip and relight.
        text: Give the model the dataset's sentence in validation and test too.
        text_dropout: Share of training windows without their sentence.
        gaze: Give a model that takes gaze the recorded maps in validation and test too.
        gaze_dropout: Share of training windows whose gaze is only a target, and no input.
        train_fraction: Train on this share of the training groups. Validation and test stay the same.
        frame_drop: Share of test frames that are lost, at random. The last frame that came stays in their place.
        workers: Loader processes per device. Default: none on a CPU, up to 12 on a GPU.
    """

    task = "anticipation"
    OF_THE_FOLDER: ClassVar[tuple[str, ...]] = (*Source.OF_THE_FOLDER, "fps")

    fps: float | None = None
    conventional: bool = False
    split: Literal["grouped", "official"] = "grouped"
    size: int = FrameSpec.size
    rate: float = FrameSpec.rate
    window_s: float = FrameSpec.window_s
    bilateral: bool = FrameSpec.bilateral
    motion: bool = FrameSpec.motion
    cache_dir: Path | None = None
    batch_size: int = 16
    pass_size: int | None = None
    windows: Literal["drawn", "listed"] = "drawn"
    labels: Literal["frame", "window"] = "frame"
    augment: bool | list[Augment] = True
    text: bool = False
    text_dropout: float = 0.5
    gaze: bool = False
    gaze_dropout: float = 0.5
    train_fraction: float = 1.0
    frame_drop: float = 0.0
    workers: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("--data.fps", self.fps, 0.1, 1000)
        check_range("--data.size", self.size, 32, 1024)
        check_range("--data.rate", self.rate, 1, 120)
        check_range("--data.window_s", self.window_s, 1, 60)
        check_range("--data.batch_size", self.batch_size, 1, 4096)
        check_range("--data.pass_size", self.pass_size, 1, 4096)
        check_range("--data.text_dropout", self.text_dropout, 0, 1)
        check_range("--data.gaze_dropout", self.gaze_dropout, 0, 1)
        check_range("--data.train_fraction", self.train_fraction, 0.001, 1)
        check_range("--data.frame_drop", self.frame_drop, 0, 0.99)
        check_range("--data.workers", self.workers, 0, 256)
        if self.size % 32:
            raise UserError(f"--data.size {self.size}: must be a multiple of 32.")

    @abstractmethod
    def read(self, seed: int) -> Catalog:
        """Turn the annotations into records, without decoding any video."""

    @property
    def frames(self) -> FrameSpec:
        return FrameSpec(self.size, self.rate, self.window_s, self.bilateral, self.motion)

    @property
    def augmentations(self) -> set[Augment]:
        return set(OF_FRAMES if self.augment is True else self.augment or ())

    @property
    def augments_frames(self) -> bool:
        return bool(self.augmentations & set(OF_FRAMES))

    @property
    def cache(self) -> Path:
        cache = locate(self.cache_dir)
        if self.root is not None and cache.is_relative_to(self.root.expanduser().resolve()):
            raise UserError(f"The cache {cache} is inside the dataset. Give another --data.cache_dir.")
        sign_in(cache)
        return cache
