"""Teaching the language model to word an alert from its facts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import polars as pl
import torch
from torch import Tensor

from roadrisk.alerts.data.datamodule import Examples
from roadrisk.alerts.data.records import OTHER, Example, Frame, side_of
from roadrisk.alerts.geo_vlm.network import Adapters
from roadrisk.alerts.language import Facts, LanguageModel
from roadrisk.alerts.options import GeoOptions
from roadrisk.alerts.pretrained import choose_device, fast_dtype
from roadrisk.core.errors import UserError, option
from roadrisk.lightning_modules.base import Module

FLAG = option("language_model")
MOST_CACHED_BYTES = 2**31


@dataclass
class WholeFrames:
    """The input is the frame as it is, so no option of the data shapes it."""

    options: ClassVar[dict[str, Any]] = {}

    def plain(self) -> dict[str, Any]:
        return {}

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "WholeFrames":
        return cls()


def facts_of(example: Example) -> Facts:
    return Facts(example.label.kind, example.label.distance_m, side_of(example.label.lateral_m))


class GeoVlm(Module):
    """A frozen vision-language model with low-rank adapters.

    Args:
        language_model: A Hugging Face id or a folder. Its weights are not copied into the run.
        adapted_layers: How many of its last decoder layers get adapters.
        rank: The adapters' rank.
        detector: Finds the road users whose places the test compares with the labels. It is not trained.
        depth: A metric depth model for that test. With null, distance comes from the camera's geometry.
        monitor: The validation metric that picks the best checkpoint and stops training.
    """

    task = "geo_context"
    Inputs = WholeFrames
    FITTED = ()
    UNIT = "alerts"
    KEY: ClassVar = ["split", "frame", "number"]
    network: Adapters

    def __init__(
        self,
        language_model: str = str(GeoOptions.language_model),
        adapted_layers: int = 12,
        rank: int = 16,
        detector: str = GeoOptions.detector,
        depth: str | None = None,
        monitor: Literal["loss"] = "loss",
        **kwargs: Any,
    ) -> None:
        self.follow_recipe("geo-context", kwargs)
        super().__init__(monitor=monitor, **kwargs)
        self.check_ranges(adapted_layers=(1, 1000), rank=(1, 1024))
        self.placing = GeoOptions(detector, segmenter=None, depth=depth, language_model=None)
        self._seen: dict[str, Tensor] = {}

    def build(self, inputs: WholeFrames) -> Adapters:
        name = self.hparams.language_model
        # Not a submodule, so that it stays out of checkpoints.
        self._language = LanguageModel(FLAG, name, torch.device("cpu"), fast_dtype(choose_device(None)))
        if not hasattr(decoder := self._language.model.get_decoder(), "layers"):
            raise UserError(f"{FLAG} {name}: its decoder has no `layers` to adapt.")
        return Adapters(decoder, self.hparams.adapted_layers, self.hparams.rank)

    @classmethod
    def inputs_of(cls, data: Any, options: Mapping[str, Any]) -> WholeFrames:
        return WholeFrames()

    def setup(self, stage: str) -> None:
        self._seen = {}  # Other data may have frames of the same names.
        super().setup(stage)

    def language_model(self) -> LanguageModel:
        """With the adapters, on their device."""
        if self._language.model.device != self.device:
            self._language.model.to(self.device)
        return self._language

    def _see(self, frame: Frame) -> Tensor:
        """The frozen vision tower sees a frame once, as far as memory allows."""
        if (seen := self._seen.get(frame.name)) is None:
            with torch.inference_mode(False):
                seen = self.language_model().see(frame.load()).cpu()
            if len(self._seen) * seen.nbytes < MOST_CACHED_BYTES:
                self._seen[frame.name] = seen
        return seen

    def _prompts(self, batch: Sequence[Example]) -> tuple[list[Tensor], list[Facts]]:
        frames = {one.frame.name: one.frame for one in batch}
        seen = {name: self._see(frame) for name, frame in frames.items()}
        return [seen[one.frame.name] for one in batch], [facts_of(one) for one in batch]

    def forward(self, examples: Sequence[Example]) -> list[str]:
        """The alert that it words for each."""
        return self.language_model().say(*self._prompts(examples))

    def training_step(self, batch: Examples, batch_idx: int) -> Tensor:
        loss = self.language_model().loss(*self._prompts(batch.each)).mean()
        self.log("train/loss", loss, on_step=False, on_epoch=True, batch_size=len(batch), sync_dist=True)
        return loss

    def score_rows(self, batch: Examples, *, testing: bool) -> tuple[pl.DataFrame, None]:
        """A row per labelled object. One that is no road user has no alert, and nulls in those columns."""
        language, (seen, facts) = self.language_model(), self._prompts(batch.each)

        def answers() -> dict[str, list[Any]]:
            found = {"loss": language.loss(seen, facts).tolist()}
            if testing:
                found["said"] = language.say(seen, facts)
                found["passed"] = [one.agree_with(text) for one, text in zip(facts, found["said"], strict=True)]
            return found

        found = {"alert": [one.sentence for one in facts]} | answers()
        if not all(map(math.isfinite, found["loss"])):  # type: ignore[arg-type]
            raise UserError(f"The model's output is not a number. Try a lower {option('lr')}.")
        if testing:
            with self.network.off():
                found |= {f"stock_{name}": column for name, column in answers().items()}
        rows = pl.DataFrame([{"split": batch.split} | one.row() for one in batch.each]).hstack(pl.DataFrame(found))
        return rows.with_columns(pl.when(pl.col("object") != OTHER).then(pl.col(list(found)))), None

    def measure(self, rows: pl.DataFrame, *, fit: bool) -> dict[str, float]:
        return rows.select(pl.col("^(loss|passed)$").mean().fill_null(math.nan)).row(0, named=True)
