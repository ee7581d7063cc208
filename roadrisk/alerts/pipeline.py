"""Section 3.6 from end to end: a frame and its risk map in, an alert out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from roadrisk.alerts.boxes import picture_in
from roadrisk.alerts.language import LanguageModel
from roadrisk.alerts.loading import choose_device
from roadrisk.alerts.options import GeoOptions
from roadrisk.alerts.road_users import Finder, RoadUser, by_path, under_map
from roadrisk.alerts.sentences import NOTHING_FOUND
from roadrisk.core.errors import UserError

FLAG = "--geo.language_model"
SHORTLIST = 4  # So many are segmented, chosen by their boxes.
OF_A_USER = ("object", "distance_m", "side", "nearest_m", "lateral_m", "score", "box", "outline")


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
