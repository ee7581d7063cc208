"""What a model is apart from its training: its options, the network that its input decides, and its checkpoint."""

import inspect
import os
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar, Self

import lightning as L
import torch
import yaml
from lightning.pytorch.utilities.parsing import collect_init_args
from torch import nn

from roadrisk.core.arrays import plain
from roadrisk.core.errors import UserError, check_range, check_words, option
from roadrisk.datamodules.base import Seen
from roadrisk.lightning_modules import MODELS, checkpoints

STATE = "_extra_state"  # Torch's key for `get_extra_state`.


class StoredModule(L.LightningModule):
    """A subclass has `build`, or takes `inputs` as its first argument and sets `network` in its constructor."""

    task: ClassVar[str]
    # What the input is. It has `plain`, `from_plain`, and `options`: the DataModule's options that shaped it.
    Inputs: ClassVar[Any]
    FITTED: ClassVar[tuple[str, ...]]  # Attributes that are fitted beside the weights, and are saved with them.
    FIXED: ClassVar[tuple[str, ...]] = ()  # Options of a base class that this model does not have.
    network: nn.Module
    hparams: Any
    provisional = False  # Whether its input was only found to score it untrained, and a fit must find it anew.
    recipe: dict[str, Any] = {}  # noqa: RUF012

    def __init__(self, inputs: Any) -> None:
        super().__init__()
        calls = collect_init_args(inspect.currentframe(), [], classes=(type(self),))  # type: ignore[arg-type]
        every = {name: value for call in calls for name, value in call.items() if name not in ("inputs", *self.FIXED)}
        self.save_hyperparameters(plain(every))
        self.options = {name: self.hparams[name] for name in calls[-1] if name in every}  # What rebuilds it.
        hints = (getattr(vars(cls).get("__init__"), "__annotations__", {}) for cls in reversed(type(self).__mro__))
        check_words("model", {name: hint for some in hints for name, hint in some.items()}, every)
        self.inputs, self.seen = inputs, Seen()

    def follow_recipe(self, name: str, options: dict[str, Any]) -> None:
        """Fill in what `options` leaves out from that packaged recipe. A constructor calls this first."""
        self.recipe = yaml.safe_load((files("roadrisk.experiments") / "recipes" / f"{name}.yaml").read_bytes())
        options.update(self.recipe.get("model", {}) | options)

    def check_ranges(self, **ranges: tuple[float, float]) -> None:
        for name, (low, high) in ranges.items():
            check_range(option(name), self.hparams.get(name), low, high)

    def data_options(self, dataset: str) -> dict[str, Any]:
        """What it asks of that dataset's DataModule, where the user has not chosen."""
        asked = self.recipe.get("data", {}) | self.recipe.get("when", {}).get(dataset, {}).get("data", {})
        return asked | ({} if self.inputs is None else self.inputs.options)

    def build(self, inputs: Any) -> nn.Module:
        """The network for that input."""
        return self.network

    @torch.inference_mode(False)
    def configure_model(self) -> None:
        if self.inputs is not None and not hasattr(self, "network"):
            self.network = self.build(self.inputs).to(self.device).train(self.training)

    def discard_network(self) -> None:
        """Where `build` can make it again."""
        if hasattr(self, "network") and type(self).build is not StoredModule.build:
            del self.network

    def require_network(self) -> None:
        if self.inputs is None:
            raise UserError(f"This {type(self).__name__} does not know its input yet. Fit it, or load a checkpoint.")
        self.configure_model()

    @classmethod
    def architecture(cls) -> str:
        """Its name in a recipe."""
        names = [name for name, module in MODELS.items() if module == cls.__module__]
        return names[0] if names else f"{cls.__module__}.{cls.__qualname__}"

    def get_extra_state(self) -> dict[str, Any]:
        """Part of `state_dict`, so that weights never travel without their preprocessing and calibration."""
        about = {"format": checkpoints.FORMAT, "architecture": self.architecture(), "options": self.options}
        about["inputs"] = None if self.inputs is None else self.inputs.plain()
        seen = {"seen" if name == "names" else name: value for name, value in vars(self.seen).items()}
        return about | seen | {"fitted": plain({name: getattr(self, name) for name in self.FITTED})}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        inputs = None if state["inputs"] is None else self.Inputs.from_plain(state["inputs"])
        if inputs != self.inputs:
            self.discard_network()
        if not hasattr(self, "network"):
            self.eval()
        self.inputs, self.seen, self.provisional = inputs, seen_in(state), False
        self.configure_model()
        for name, value in state["fitted"].items():
            setattr(self, name, value)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["roadrisk"] = checkpoint["state_dict"].pop(STATE)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """For `ckpt_path`. Some options change what weights mean, and not their shapes."""
        path = Path(str(self.trainer.ckpt_path))
        checkpoints.upgrade(checkpoint, path)
        stored, own = checkpoint["roadrisk"], inspect.signature(type(self)).parameters.keys() - {"pretrained"}
        if changed := [f"{k}={v!r}" for k, v in stored["options"].items() if k in own and self.options.get(k) != v]:
            raise UserError(f"{path}: its model has {', '.join(changed)}. Make this one alike, or load it from there.")
        checkpoint["state_dict"] = self.state_in(checkpoint)

    def state_in(self, checkpoint: dict[str, Any]) -> dict[str, Any]:
        return {**checkpoint["state_dict"], STATE: checkpoint["roadrisk"]}

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | os.PathLike[str], map_location: Any = None, **options: Any
    ) -> Self:
        """The fitted model, in evaluation mode, on the CPU or on `map_location`. `options` replace the stored ones."""
        checkpoint = checkpoints.read(Path(checkpoint_path).expanduser())
        stored, own = checkpoint["roadrisk"]["architecture"], cls.architecture()
        if stored != own and stored in MODELS and own in MODELS:
            raise UserError(f"{checkpoint_path}: its model is {stored}, not {own}.")
        lightnings = ("inputs", "strict", "weights_only")  # The checkpoint decides these.
        module = cls.from_checkpoint(checkpoint, **{k: v for k, v in options.items() if k not in lightnings})
        return module.to(map_location or "cpu")

    @classmethod
    def from_checkpoint(cls, checkpoint: dict[str, Any], **options: Any) -> Self:
        stored = checkpoint["roadrisk"]
        options = stored["options"] | options
        # By convention the option `pretrained` only fetches weights, which the checkpoint replaces.
        fetch = {"pretrained": False} if "pretrained" in options else {}
        module = cls(inputs=cls.Inputs.from_plain(stored["inputs"]), **options | fetch)
        try:
            module.load_state_dict(module.state_in(checkpoint))
        except RuntimeError as error:
            changed = [f"{name} was {value}" for name, value in stored["options"].items() if options[name] != value]
            raise UserError(f"The checkpoint's weights do not fit this model. There, {', '.join(changed)}.") from error
        for name in fetch:
            module.options[name] = module.hparams[name] = options[name]
        return module.eval()


def seen_in(stored: dict[str, Any]) -> Seen:
    return Seen(stored["seen"], stored["origins"], stored["earlier"], stored["seed"], stored["digest"])
