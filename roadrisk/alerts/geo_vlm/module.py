"""Teaching the language model to word an alert from its facts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from roadrisk.alerts.data.records import Example, Frame, side_of
from roadrisk.alerts.geo_vlm.network import Adapters
from roadrisk.alerts.language import LanguageModel
from roadrisk.alerts.loading import choose_device, fast_dtype
from roadrisk.alerts.options import GeoOptions
from roadrisk.alerts.sentences import Facts
from roadrisk.core.errors import UserError, check_range
from roadrisk.lightning_modules.base import Module

FLAG = "--model.language_model"
MOST_CACHED_BYTES = 2**31


@dataclass
class WholeFrames:
    """The input is the frame as it is, so no --data option shapes it."""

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
    network: Adapters

    def __init__(
        self,
        inputs: WholeFrames,
        language_model: str = str(GeoOptions.language_model),
        adapted_layers: int = 12,
        rank: int = 16,
        detector: str = GeoOptions.detector,
        depth: str | None = None,
        monitor: Literal["loss"] = "loss",
        **kwargs: Any,
    ) -> None:
        super().__init__(monitor=monitor, **kwargs)
        check_range("--model.adapted_layers", adapted_layers, 1, 1000)
        check_range("--model.rank", rank, 1, 1024)
        self.inputs = inputs
        self.placing = GeoOptions(detector, segmenter=None, depth=depth, language_model=None)
        # Not a submodule, so that it stays out of checkpoints.
        self._language = LanguageModel(FLAG, language_model, torch.device("cpu"), fast_dtype(choose_device(None)))
        if not hasattr(decoder := self._language.model.get_decoder(), "layers"):
            raise UserError(f"{FLAG} {language_model}: its decoder has no `layers` to adapt.")
        self.network = Adapters(decoder, adapted_layers, rank)
        self._seen: dict[str, Tensor] = {}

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

    def training_step(self, batch: list[Example], batch_idx: int) -> Tensor:
        loss = self.language_model().loss(*self._prompts(batch)).mean()
        self.log("train/loss", loss, on_step=False, on_epoch=True, batch_size=len(batch), sync_dist=True)
        return loss

    def validation_step(self, batch: list[Example], batch_idx: int) -> dict[str, list[Any]]:
        return {"loss": self.language_model().loss(*self._prompts(batch)).tolist()}

    def test_step(self, batch: list[Example], batch_idx: int, dataloader_idx: int = 0) -> dict[str, list[Any]]:
        language, (seen, facts) = self.language_model(), self._prompts(batch)

        def answers() -> dict[str, list[Any]]:
            said = language.say(seen, facts)
            passed = [one.agree_with(text) for one, text in zip(facts, said, strict=True)]
            return {"loss": language.loss(seen, facts).tolist(), "said": said, "passed": passed}

        with self.network.off():
            stock = {f"stock_{name}": column for name, column in answers().items()}
        return {"alert": [one.sentence for one in facts]} | answers() | stock
