"""The `--geo.*` options."""

import math
from dataclasses import dataclass

from roadrisk.alerts.data.records import Box, Camera
from roadrisk.core.errors import check_range


@dataclass
class GeoOptions:
    """Options of the Geo-Context alerts. A model is a Hugging Face id or a folder.

    Args:
        detector: A detector with COCO's classes, or one that takes a prompt, such as Grounding DINO.
        segmenter: A SAM model. With null, a road user's outline is its box.
        depth: A metric depth model. With null, distance comes from the camera's geometry.
        language_model: A vision-language model, or a geo-context run. With null, alerts are plain sentences.
        fov_deg: The camera's horizontal field of view. Distances are only as right as this is.
        focal_px: The focal length in pixels of the full-size frame. It overrides fov_deg.
        principal_point: Where the lens's axis meets the frame, as [x,y] in pixels. Default: the middle.
        camera_height_m: The camera's height above the road.
        min_score: Detections with a lower score are dropped.
        segmenter_px: Side of the picture that SAM or HQ-SAM sees. With null, its own 1024.
        device: Where the models run, such as cpu or cuda:1. Default: a GPU if there is one.
    """

    detector: str = "facebook/detr-resnet-50"
    segmenter: str | None = "facebook/sam-vit-base"
    depth: str | None = None
    language_model: str | None = "HuggingFaceTB/SmolVLM-256M-Instruct"
    fov_deg: float = 90.0
    focal_px: float | None = None
    principal_point: tuple[float, float] | None = None
    camera_height_m: float = 1.3
    min_score: float = 0.5
    segmenter_px: int | None = 512
    device: str | None = None

    def __post_init__(self) -> None:
        check_range("--geo.fov_deg", self.fov_deg, 10, 170)
        check_range("--geo.focal_px", self.focal_px, 20, 100_000)
        check_range("--geo.camera_height_m", self.camera_height_m, 0.2, 10)
        check_range("--geo.min_score", self.min_score, 0, 1)
        check_range("--geo.segmenter_px", self.segmenter_px, 32, 2048)
        for value in self.principal_point or ():
            check_range("--geo.principal_point", value, 0, 100_000)

    def camera(self, picture: Box) -> Camera:
        """`picture` is the part of the frame that the lens fills."""
        left, top, right, bottom = picture
        focal = self.focal_px or (right - left) / 2 / math.tan(math.radians(self.fov_deg) / 2)
        x, y = self.principal_point or ((left + right) / 2, (top + bottom) / 2)
        return Camera(focal, x, y, self.camera_height_m)
