"""Section 3.6 from end to end: a frame's road users, the one that its risk map marks, and the alert about it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
import torch

from roadrisk.alerts.boxes import picture_in, tidy
from roadrisk.alerts.data.records import Box, Camera, Side, side_of
from roadrisk.alerts.geometry import locate
from roadrisk.alerts.language import NOTHING_FOUND, Facts, LanguageModel
from roadrisk.alerts.options import GeoOptions
from roadrisk.alerts.pretrained import Depth, Detector, Segmenter, box_mask, choose_device, outline
from roadrisk.core.errors import UserError

MOST_USERS = 32  # The tallest boxes are kept, which bounds an event's time.
MAP_BLUR = 0.025  # As a share of the frame. A risk map is coarse, and may peak just beside its object.
ABOVE_EVEN = 1.05
NEAREST_PERCENTILE = 20  # Not the minimum, since a mask takes in some of what stands in front.
PATH_M = 1.5  # A centre this near to the camera's axis is in the car's way.
ASIDE = 5  # A metre beside the path counts as this many ahead.

FLAG = "--geo.language_model"
SHORTLIST = 4  # So many are segmented, chosen by their boxes.
OF_A_USER = ("object", "distance_m", "side", "nearest_m", "lateral_m", "score", "box", "outline")


@dataclass
class RoadUser:
    """`distance_m` is how far ahead of the camera its centre is, `nearest_m` its nearest part."""

    kind: str
    score: float
    box: Box
    distance_m: float
    nearest_m: float
    lateral_m: float
    mask: np.ndarray = field(repr=False, compare=False)

    @property
    def side(self) -> Side:
        return side_of(self.lateral_m)

    @property
    def facts(self) -> Facts:
        return Facts(self.kind, self.distance_m, self.side)

    def at_depths(self, depths: np.ndarray) -> "RoadUser":
        """Moved along its line of sight to its pixels' depths. These are of its surface, not of its centre."""
        depths = depths[np.isfinite(depths) & (depths > 0)]
        if not len(depths):
            return self
        nearest = float(np.percentile(depths, NEAREST_PERCENTILE))
        distance = nearest + self.distance_m - self.nearest_m
        lateral = self.lateral_m * distance / self.distance_m
        return replace(self, distance_m=distance, nearest_m=nearest, lateral_m=lateral)

    def plain(self) -> dict[str, Any]:
        return {
            "object": self.kind,
            "distance_m": float(self.facts.metres),
            "side": self.side,
            "nearest_m": min(round(self.nearest_m, 1), float(self.facts.metres)),
            "lateral_m": round(self.lateral_m, 2),
            "score": round(self.score, 3),
            "box": [round(edge) for edge in self.box],
            "outline": outline(self.mask),
        }


class Finder:
    """Detects, segments and places. `flags` is where messages say that the options came from."""

    def __init__(self, options: GeoOptions, device: torch.device, flags: str = "--geo") -> None:
        self.detector = Detector(f"{flags}.detector", options.detector, options.min_score, device)
        self.segmenter = Segmenter(options.segmenter, options.segmenter_px, device) if options.segmenter else None
        self.depth = Depth(f"{flags}.depth", options.depth, device) if options.depth else None

    def find(self, frame: np.ndarray, camera: Camera) -> list[RoadUser]:
        """From the detector and the camera's geometry alone. Each mask is a box."""
        detections, view = tidy(self.detector(frame), picture_in(frame))
        detections = sorted(detections, key=lambda found: found.box[1] - found.box[3])[:MOST_USERS]
        return [
            RoadUser(found.kind, found.score, found.box, **asdict(place), mask=box_mask(found.box, frame.shape))
            for found, place in zip(detections, locate(detections, camera, view), strict=True)
        ]

    def refine(self, frame: np.ndarray, users: list[RoadUser]) -> list[RoadUser]:
        """With the segmenter's masks and the depth model's distances, nearest first."""
        if users and self.segmenter:
            masks = self.segmenter(frame, [user.box for user in users])
            users = [replace(user, mask=mask) for user, mask in zip(users, masks, strict=True)]
        if users and self.depth:
            depths = self.depth(frame)
            users = [user.at_depths(depths[user.mask]) for user in users]
        return sorted(users, key=lambda user: user.distance_m)


def under_map(users: Sequence[RoadUser], risk_map: np.ndarray | None) -> list[RoadUser]:
    """The users that hold more risk than an even map would give them. The first is the most like the map.

    The sum of risk under a mask would favour large vehicles, and its mean distant ones. Their cosine does neither.
    """
    if risk_map is None:
        return []
    risk = cv2.GaussianBlur(risk_map.astype(np.float32), (0, 0), MAP_BLUR * len(risk_map))
    matches = []
    for user in users:
        cover = cv2.resize(user.mask.astype(np.float32), risk.shape[::-1], interpolation=cv2.INTER_AREA)
        held, area = float((cover * risk).sum()), float(cover.sum())
        if held > ABOVE_EVEN * area * risk.mean():
            matches.append((user.score * held / area**0.5, user))
    return [user for _, user in sorted(matches, key=lambda match: -match[0])]


def by_path(users: Sequence[RoadUser]) -> list[RoadUser]:
    """The first is the nearest to the car's path. A doubtful detection counts as farther."""
    return sorted(users, key=lambda user: (user.distance_m + ASIDE * max(abs(user.lateral_m) - PATH_M, 0)) / user.score)


@dataclass
class Alert:
    text: str
    risk: float
    user: RoadUser | None = None
    chosen_by: Literal["risk map", "path"] | None = None
    worded_by: Literal["language model", "template"] = "template"
    rejected: str | None = None  # What the language model said, if that did not agree with the facts.

    def plain(self) -> dict[str, Any]:
        user = self.user.plain() if self.user else dict.fromkeys(OF_A_USER)
        how = {"chosen_by": self.chosen_by, "worded_by": self.worded_by, "rejected": self.rejected}
        return {"text": self.text, "risk": self.risk} | user | how


def _language_model(name: str, device: torch.device) -> LanguageModel:
    """A stock model, or the one that a run, or a checkpoint of it, fine-tuned."""
    path = Path(name).expanduser()
    if not (path.is_file() or (path / "config.yaml").is_file()):
        return LanguageModel(FLAG, name, device)
    from roadrisk.lightning_modules import checkpoints, find_model  # It imports Lightning.

    path = path if path.is_file() else path / "checkpoints" / "best.ckpt"
    if not path.is_file():
        raise UserError(f"{FLAG} {name}: has no {path}. Did it finish? Of several folds, name one's best.ckpt.")
    architecture = checkpoints.read(path)["roadrisk"]["architecture"]
    if find_model(architecture).task != "geo_context":
        raise UserError(f"{FLAG} {name}: its model is {architecture}. Give a run of `roadrisk train geo-context`.")
    return checkpoints.load(path).to(device).language_model()


class GeoContext:
    """Loads its models at once. A frame is upright, full-size RGB: uint8 (H, W, 3)."""

    def __init__(self, options: GeoOptions) -> None:
        self.options = options
        device = choose_device(options.device)
        self.finder = Finder(options, device)
        self.language = _language_model(options.language_model, device) if options.language_model else None

    def road_users(self, frame: np.ndarray) -> list[RoadUser]:
        """Nearest first."""
        return self.finder.refine(frame, self._find(frame))

    def _find(self, frame: np.ndarray) -> list[RoadUser]:
        return self.finder.find(frame, self.options.camera(picture_in(frame)))

    def alert(self, frame: np.ndarray, risk_map: np.ndarray | None, risk: float) -> Alert:
        """About the road user under `risk_map`, which spans the frame, or else the one nearest to the car's path."""
        if not (users := self._find(frame)):
            return Alert(NOTHING_FOUND, float(risk))
        likely = under_map(users, risk_map)[:SHORTLIST]
        likely += [user for user in by_path(users)[: 1 if likely else SHORTLIST] if user not in likely]
        users = self.finder.refine(frame, likely)
        marked = under_map(users, risk_map)
        user = (marked or by_path(users))[0]
        alert = Alert(user.facts.sentence, float(risk), user, "risk map" if marked else "path")
        if self.language:
            (said,) = self.language.say([self.language.see(frame)], [user.facts])
            if user.facts.agree_with(said):
                alert.text, alert.worded_by = said, "language model"
            else:
                alert.rejected = said
        return alert
