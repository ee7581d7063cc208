"""How every model is fitted and scored by a Trainer."""

import copy
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Literal

import lightning as L
import polars as pl
import torch
from lightning.pytorch.callbacks import EarlyStopping, StochasticWeightAveraging, WeightAveraging
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR

from roadrisk.core.errors import UserError, option, suggest
from roadrisk.datamodules.base import DataModule
from roadrisk.datamodules.loader import Loader
from roadrisk.lightning_modules.checkpoints import start_epoch
from roadrisk.lightning_modules.devices import gather
from roadrisk.lightning_modules.schedules import Schedule, by_steps
from roadrisk.lightning_modules.stored import STATE, StoredModule, seen_in
from roadrisk.lightning_modules.threads import Threads

AS_DATAMODULE = "Give the Trainer the DataModule, as datamodule=, and not its loaders. They depend on the model."


class Module(StoredModule):
    """The base of each job's base. A fit ends with the weights of the epoch that `keep` names.

    Args:
        monitor: The validation metric that picks the best checkpoint and stops training.
        lr: The learning rate.
        lr_scales: Factors on `lr` for parts of the network, by attribute name.
        weight_decay: AdamW's. At 0 the optimiser is Adam.
        schedule: Halve the rate when validation stalls, divide it by 10 every 5 epochs, warm up and anneal, or keep it.
            `warmup` is CAMERA's: a rise over 10 epochs, or half of a shorter run, and a cosine down to 1e-5.
        patience: Epochs without a better `monitor` before training stops.
        keep: The epoch that becomes the model: the best by `monitor`, or the last.
    """

    UNIT: ClassVar[str]  # What a batch is made of.
    KEY: ClassVar[list[str]]  # The columns that name a row of its predictions.
    HALF_ON_CPU: ClassVar[bool] = True  # Whether bfloat16 pays, on a CPU that has it.
    # Whether it is trained by gradient descent, and whether it is whole only once other stages have been fitted.
    DESCENDS: ClassVar[bool] = True
    STAGED: ClassVar[bool] = False
    # Whether its steps are too small to share. Threads then only wait, and 20 times longer beside another program.
    one_thread = False

    def __init__(
        self,
        inputs: Any = None,
        monitor: str = "loss",
        lr: float = 1e-4,
        lr_scales: dict[str, float] | None = None,
        weight_decay: float = 0.0,
        schedule: Schedule = "plateau",
        patience: int = 15,
        keep: Literal["best", "last"] = "best",
    ) -> None:
        super().__init__(inputs)
        self.check_ranges(lr=(0, 1), weight_decay=(0, 100), patience=(1, 10_000))
        self.lr, self.lr_scales, self.weight_decay, self.schedule = lr, lr_scales or {}, weight_decay, schedule
        self.monitor, self.patience, self.keep = f"val/{monitor}", patience, keep
        self.monitor_mode: Literal["min", "max"] = "min" if monitor == "loss" else "max"
        self.best: dict[str, Any] | None = None  # The `score`, `step`, `weights` and `fitted` of the epoch to keep.
        self._last: dict[str, Any] | None = None  # After a fit: the last epoch's weights, to go on from.
        self._parts: list[pl.DataFrame] = []
        self._random: list[list[Tensor]] = []

    # What each job's base adds, beside `training_step`.

    @classmethod
    def inputs_of(cls, data: Any, options: Mapping[str, Any]) -> Any:
        """The input of a model with those options, from a DataModule or from a user's own training loader."""
        raise NotImplementedError

    def start_fit(self) -> None:
        """Fit what comes before gradient descent."""

    def score_rows(self, batch: Any, *, testing: bool) -> tuple[pl.DataFrame, Any]:
        """A batch's rows for `measure` and `as_predictions`, and what the step gives to callbacks."""
        raise NotImplementedError

    def as_predictions(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows

    def measure(self, rows: pl.DataFrame, *, fit: bool) -> dict[str, float]:
        """The figures to log. With `fit`, first fit what is fitted on validation."""
        raise NotImplementedError

    # Getting ready.

    @property
    def data(self) -> Any:
        """The fit's DataModule, unless the user has given loaders of their own."""
        data = self.trainer.fit_loop._data_source.instance  # `trainer.datamodule` may be that of an earlier fit.
        return data if isinstance(data, DataModule) else None

    def loader(self, split: Literal["train", "val"]) -> Any:
        """The fit's loader as it was given. Lightning has no public way to it before the network exists."""
        loop = self.trainer.fit_loop if split == "train" else self.trainer.fit_loop.epoch_loop.val_loop
        return loop._data_source.dataloader() if loop._data_source.is_defined() else []

    def _seed(self, data: Any) -> None:
        if getattr(data, "seeded", False):
            torch.manual_seed(data.seed)

    def build_for(self, data: Any) -> None:
        if not hasattr(self, "network"):
            if self.inputs is None:
                self.inputs, self.provisional = self.inputs_of(data, self.hparams), True
            self._seed(data)
            self.configure_model()
        parts = dict(self.network.named_children())
        for name in self.lr_scales.keys() - parts.keys():
            raise UserError(f"{option('lr_scales')}: the network has no part {name}. {suggest(name, parts)}")

    def setup(self, stage: str) -> None:
        self._parts = []
        if stage == "fit":
            data, self.best, self._last = self.data, None, None
            if not data and isinstance(self.loader("train"), Loader):
                raise UserError(AS_DATAMODULE)
            for callback in self.trainer.callbacks:  # type: ignore[attr-defined]
                if isinstance(callback, StochasticWeightAveraging | WeightAveraging):
                    raise UserError(f"{type(callback).__name__}: would change the weights after their calibration.")
            if self.provisional:
                self.inputs = None
                self.discard_network()
            self.build_for(data or self.loader("train"))
            self.provisional = False
            if data and not (self.seen.names and data.seen.same_fit(self.seen)):
                self.seen = data.seen
            self._seed(data)
            self.train().start_fit()

    @contextmanager
    def threads(self) -> Iterator[None]:
        """Within it, torch has the CPU threads that suit this model."""
        before = torch.get_num_threads()
        torch.set_num_threads(1 if self.one_thread else before)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def configure_callbacks(self) -> list[L.Callback]:
        """An EarlyStopping of the user's own takes the place of `patience`."""
        trainer: Any = self.trainer
        added: list[L.Callback] = [] if any(isinstance(one, Threads) for one in trainer.callbacks) else [Threads()]
        if trainer.state.fn == "fit" and not (trainer.early_stopping_callback or trainer.barebones):
            stop: dict[str, Any] = {"patience": self.patience, "mode": self.monitor_mode, "check_finite": False}
            added.append(EarlyStopping(self.monitor, **stop, check_on_train_epoch_end=False))
        return added

    def configure_optimizers(self) -> OptimizerLRScheduler:
        by_rate: dict[float, list[Tensor]] = {}
        for name, weight in self.network.named_parameters():
            if weight.requires_grad:
                by_rate.setdefault(self.lr * self.lr_scales.get(name.split(".")[0], 1), []).append(weight)
        groups = [{"params": weights, "lr": rate} for rate, weights in by_rate.items()]
        optimizer = torch.optim.AdamW(groups, weight_decay=self.weight_decay, fused=True)
        schedule: Any
        if self.schedule == "constant":
            return optimizer
        if self.schedule == "plateau":
            plateau = ReduceLROnPlateau(optimizer, self.monitor_mode, 0.5, self.patience // 3)
            every = self.trainer.check_val_every_n_epoch or 1
            schedule = {"scheduler": plateau, "monitor": self.monitor, "frequency": every, "strict": False}
        else:
            schedule = (
                StepLR(optimizer, 5, 0.1)
                if self.schedule == "step"
                else by_steps(self.schedule, optimizer, self.trainer)
            )
        return {"optimizer": optimizer, "lr_scheduler": schedule}

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """A plateau schedule steps as validation ends. Here it would be too late for that epoch's checkpoint."""
        if metric is None:
            scheduler.step()

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        """Lightning's own refuses a fused optimiser, whose float16 gradients are still scaled at this point."""
        if gradient_clip_val:
            if scaler := getattr(self.trainer.precision_plugin, "scaler", None):
                scaler.unscale_(optimizer)
            clip = nn.utils.clip_grad_value_ if gradient_clip_algorithm == "value" else nn.utils.clip_grad_norm_
            clip(self.parameters(), gradient_clip_val)

    # Scoring.

    def name_batch(self) -> tuple[str, str]:
        """The split and a name for the batch at hand, where it comes from a user's own loader."""
        split = "val" if self.trainer.state.fn in ("fit", "validate") else "test"
        return split, f"{self.global_rank}-{len(self._parts):06}"

    def _check_loaders(self, loaders: Any) -> None:
        for loader in loaders if isinstance(loaders, list | tuple) else [loaders]:
            if isinstance(loader, Loader) and loader.model is not self:
                raise UserError(AS_DATAMODULE)

    def on_validation_start(self) -> None:
        self._check_loaders(self.trainer.val_dataloaders)

    def on_test_start(self) -> None:
        self._check_loaders(self.trainer.test_dataloaders)

    def on_predict_start(self) -> None:
        self._check_loaders(self.trainer.predict_dataloaders)

    def _score(self, batch: Any, *, testing: bool) -> Any:
        self.require_network()
        rows, output = self.score_rows(batch, testing=testing)
        self._parts.append(rows)
        return output

    def validation_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Any:
        return self._score(batch, testing=False)

    def test_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> Any:
        return self._score(batch, testing=True)

    def predict_step(self, batch: Any, batch_idx: int = 0, dataloader_idx: int = 0) -> pl.DataFrame:
        """The batch's rows of the predictions table."""
        self._score(batch, testing=True)
        return self.as_predictions(self._parts[-1])

    def _scored(self) -> pl.DataFrame:
        if self._parts:
            parts, self._parts = gather(self._parts), []
            self._rows = pl.concat(parts, how="diagonal_relaxed").unique(self.KEY).sort(self.KEY)
        return self._rows

    def predictions(self) -> pl.DataFrame:
        """The table of the latest validation, test or prediction: the rows of all processes, each once."""
        return self.as_predictions(self._scored())

    def log_figures(self, figures: Mapping[str, float]) -> None:
        """Every process has the same table, so the same figures: the maximum is only a formality."""
        self.log_dict(figures, sync_dist=True, reduce_fx="max")

    def on_validation_epoch_end(self) -> None:
        rows, trainer = self._scored(), self.trainer
        if trainer.sanity_checking:
            return
        fit = trainer.state.fn == "fit"
        self.log_figures(figures := {f"val/{name}": value for name, value in self.measure(rows, fit=fit).items()})
        if not fit:
            return
        whole = isinstance(trainer.limit_val_batches, float) and trainer.limit_val_batches == 1
        if math.isnan(value := figures[self.monitor]) and whole:
            raise UserError(f"{self.monitor} is undefined on this validation split. Try {option('monitor')} loss.")
        score = float(torch.tensor(value * (-1 if self.monitor_mode == "min" else 1)).nan_to_num(-math.inf))
        if self.DESCENDS and (self.best is None or self.keep == "last" or score > self.best["score"]):
            weights, fitted = self._weights(), self.get_extra_state()["fitted"]
            self.best = {"score": score, "step": trainer.global_step, "weights": weights, "fitted": fitted}
        for config in trainer.lr_scheduler_configs:
            if isinstance(config.scheduler, ReduceLROnPlateau):
                config.scheduler.step(torch.tensor(value))

    def _weights(self) -> dict[str, Any]:
        return copy.deepcopy({name: value for name, value in self.state_dict().items() if name != STATE})

    def on_test_epoch_end(self) -> None:
        if len(rows := self._scored().filter(split="test")):
            self.log_figures({f"test/{name}": value for name, value in self.measure(rows, fit=False).items()})

    def on_predict_epoch_end(self) -> None:
        self._scored()

    @torch.no_grad()
    def on_fit_end(self) -> None:
        self.eval()
        if self.best and (self.keep == "best" or self.best["step"] == self.trainer.global_step):
            self._last = None if self.best["step"] == self.trainer.global_step else self._weights()
            self.load_state_dict(
                self.best["weights"] | {STATE: self.get_extra_state() | {"fitted": self.best["fitted"]}}
            )
        elif not self.STAGED:  # These weights have had no validation to fit their threshold or calibration on.
            device = self.trainer.strategy.root_device
            for batch in self.to(device).loader("val"):
                self.validation_step((self.data or self).transfer_batch_to_device(batch, device, 0))
            if self._parts:
                self.measure(self._scored(), fit=True)
            self.cpu()

    # Going on from a checkpoint as if never stopped.

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if "optimizer_states" in checkpoint:
            on_gpu = [torch.cuda.get_rng_state(self.device)] if self.device.type == "cuda" else []
            random = gather([[torch.get_rng_state(), *on_gpu]])
            checkpoint["progress"] = {"best": self.best, "last": self._last, "random": random}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if self.trainer.state.fn == "fit":
            stored = checkpoint["roadrisk"]
            if not self.seen.same_fit(seen_in(stored)) or self.Inputs.from_plain(stored["inputs"]) != self.inputs:
                raise UserError(
                    f"{self.trainer.ckpt_path}: the data, its options or the seed has changed since it was written. "
                    "Put them back; or load the model from it, and fit that."
                )
            progress = checkpoint.get("progress", {})
            self.best, self._random = progress.get("best"), progress.get("random", [])
            checkpoint["state_dict"] |= progress.get("last") or {}
            for state in checkpoint.get("lr_schedulers", []):  # The cosine is as long as this Trainer's fit.
                for key in ("total_steps", "_schedule_phases"):
                    state.pop(key, None)
            epochs = checkpoint["loops"]["fit_loop"]["epoch_progress"]["current"]
            if self.trainer.max_steps > 0 and epochs["processed"] == epochs["ready"]:
                start_epoch(checkpoint, epochs["processed"])  # With `max_steps`, Lightning would leave out an epoch.

    def on_train_start(self) -> None:
        if states := self._random:
            (on_cpu, *on_gpu), self._random = states[self.global_rank % len(states)], []
            torch.set_rng_state(on_cpu)
            if on_gpu and self.device.type == "cuda":
                torch.cuda.set_rng_state(on_gpu[0], self.device)
