"""What every DataModule does: fit its options to the model, split, and keep from a test what the model has seen."""

import copy
import hashlib
import inspect
import math
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self, get_args

import lightning as L
import numpy as np
import torch

from roadrisk.core.arrays import Mask, plain
from roadrisk.core.console import say
from roadrisk.core.errors import UserError, check_words, suggest
from roadrisk.datamodules.loader import Loader
from roadrisk.datamodules.source import Source

Splits = dict[str, Any]  # `train`, `val` and perhaps `test`: each a list of videos or frames, or a table of rows.


@dataclass
class Seen:
    """The data that a model was trained or validated on, and must not be tested on. It travels in the checkpoint."""

    names: list[Any] = field(default_factory=list)  # Of the groups, in the form that their DataModule gives them.
    origins: list[list[str]] = field(default_factory=list)  # Each dataset, with a public collection that it draws on.
    # Of the latest fit: the names seen before it, its splits' seed, and their contents and labels.
    earlier: list[Any] = field(default_factory=list)
    seed: int | None = None
    digest: str = ""

    def same_fit(self, stored: "Seen") -> bool:
        """Format 1 has no digest. Its names decide, without those that may hold a folder, since data may have moved."""
        if stored.digest:
            return self.digest == stored.digest
        ours, theirs = ([name for name in seen.names if ":" not in name] for seen in (self, stored))
        return ours == theirs


def check_inputs(source: Source, inputs: Any) -> None:
    """Trained weights need their input made as it was."""
    for name, trained in inputs.options.items():
        if getattr(source, name) != trained:
            raise UserError(f"--data.{name} {getattr(source, name)}: this model was trained with {trained}.")


class DataModule(L.LightningDataModule):
    """The arguments are those of `SOURCE`, the dataset's reader. One that is not given is as the model asks.

    `seed` decides the splits, the batches and the model's first weights. Default: the seed of the model's last fit,
    or that of `lightning.seed_everything`. Without either the splits are those of 0, and torch is left as it is.
    """

    SOURCE: ClassVar[type[Source]]
    DATASET: ClassVar[str] = ""
    UNIT: ClassVar[str]  # What a split is made of.
    source: Any

    def __init_subclass__(cls) -> None:
        """Give the constructor its reader's signature, for `help` and for argument parsers."""
        if "SOURCE" in vars(cls) and "__init__" not in vars(cls):

            def construct(self: Any, *root: Any, **options: Any) -> None:
                super(cls, self).__init__(*root, **options)

            me, root, *others = inspect.signature(cls.SOURCE.__init__).parameters.values()
            others.append(root.replace(name="seed", annotation=int | None))
            vars(construct)["__signature__"] = inspect.Signature(
                [me, root, *(p.replace(kind=p.KEYWORD_ONLY) for p in others)]
            )
            cls.__init__ = construct  # type: ignore[method-assign]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"trainer": None}

    def __init__(self, root: str | os.PathLike[str] | None = None, *, seed: int | None = None, **options: Any) -> None:
        super().__init__()
        self.save_hyperparameters(plain({"root": root, "seed": seed} | options))
        self.hints = {option.name: option.type for option in fields(self.SOURCE)}
        for name in options.keys() - self.hints.keys():
            raise UserError(f"--data.{name}: unknown option. {suggest(name, self.hints)}")
        check_words("data", self.hints, options)
        self.options: dict[str, Any] = {
            name: Path(value) if value is not None and Path in get_args(self.hints[name]) else value
            for name, value in ({"root": root} | options).items()
        }
        self.source, self.given_seed, self.seed = None, seed, 0
        self.splits: Splits = {}
        self.seen = Seen()  # What the model has seen once it is fitted on these splits.
        self.fixed = False  # Whether the splits are used as they are, and `val` is tested too.
        self.notes: list[str] = []  # What a reader of the results should know.
        self.fold, self.passes = (0, 1), 1  # Which of how many folds; and passes per optimiser step.
        self.serve(None)

    # What each job's DataModule adds.

    def draw(self, seen: Seen, folds: int) -> list[Splits]:
        """Read the data, and split it for each fold. What the model has `seen` only trains."""
        raise NotImplementedError

    def test_pool(self) -> Any:
        """Read the data, and give all that a model from elsewhere could be tested on."""
        raise NotImplementedError

    def among(self, seen: Seen, part: Any) -> Mask:
        raise NotImplementedError

    def remember(self, seen: Seen) -> Seen:
        """`seen`, with the training and validation splits."""
        raise NotImplementedError

    def describe(self, part: Any) -> str:
        """Its contents and labels, wherever its files lie."""
        raise NotImplementedError

    def scoring_loader(self, split: str, part: Any) -> Loader:
        raise NotImplementedError

    def take(self, part: Any, mask: Mask) -> Any:
        return [item for item, wanted in zip(part, mask, strict=True) if wanted]

    # The splits.

    def serve(self, model: Any) -> None:
        """Read and split as this model needs."""
        if model is not None and model.task != self.SOURCE.task:
            raise UserError(
                f"{type(self).__name__} is for {self.SOURCE.task} models, and this one is for {model.task}."
            )
        asked = {} if model is None else model.data_options(self.DATASET)
        source = self.SOURCE(**{name: value for name, value in asked.items() if name in self.hints} | self.options)
        if model is not None and model.inputs is not None:
            check_inputs(source, model.inputs)
        self.model, self.before = model, Seen() if model is None else model.seen
        seeds = [s for s in (self.given_seed, self.before.seed, os.environ.get("PL_GLOBAL_SEED")) if s is not None]
        seed, self.seeded = int(next(iter(seeds), 0)), bool(seeds)
        if source != self.source or seed != self.seed:
            self.source, self.seed, self.splits = source, seed, {}

    def _use(self, splits: Splits, before: Seen) -> None:
        self.splits, self.inherited = splits, bool(before.names)
        if "train" in splits:
            content = "\0".join(self.describe(splits[name]) for name in ("train", "val"))
            self.seen = self.remember(before)
            self.seen.earlier, self.seen.seed = before.names, self.seed
            self.seen.digest = hashlib.sha256(content.encode()).hexdigest()

    def with_splits(self, splits: Splits) -> Self:
        """A copy that keeps to these."""
        other = copy.copy(self)
        other.fixed = True
        other._use(splits, self.before)
        return other

    def _drawn(self, seen: Seen, folds: int) -> list[Splits]:
        drawn = self.draw(seen, folds)
        if seen.names and not all(len(splits["val"]) for splits in drawn):
            raise UserError(f"The model has seen these {self.UNIT}, so none is left to validate on. Add new ones.")
        return drawn

    def folds(self, count: int, *, fixed: bool = False) -> list[Self]:
        """A DataModule for each fold of a cross-validation."""
        folds = [self.with_splits(splits) for splits in self._drawn(self.before, count)]
        for number, data in enumerate(folds):
            data.fold, data.fixed = (number, count), fixed
        return folds

    def unseen_by(self, models: list[Any]) -> list[Self]:
        """For each model, a DataModule that tests on what it was not trained or validated on."""
        pool = self.test_pool()
        seen = [self.among(model.seen, pool) for model in models]
        if (known := int(np.all(seen, axis=0).sum())) == len(pool):
            raise UserError(f"The model was trained or validated on all of these {self.UNIT}, or on their groups.")
        if known:
            self.notes.append(f"{known} {self.UNIT} are left out: the model was trained or validated on their groups.")
        return [self.with_splits({"test": self.take(pool, ~mask)}) for mask in seen]

    def _is_the_models(self) -> bool:
        """Whether the splits are those that the model was last fitted on, or those of a new model."""
        return bool(self.splits) and (self.seen.same_fit(self.before) if self.before.names else not self.inherited)

    def split(self, *, fitting: bool = False) -> None:
        """Draw the splits of the model's last fit. For a fit on other data, what it has seen only trains."""
        if self.fixed or self._is_the_models():
            return
        number, count = self.fold
        for seen in (Seen(self.before.earlier), self.before)[: 1 + fitting]:
            self._use(self._drawn(seen, count)[number], seen)
            if self._is_the_models():
                break

    def _say_notes(self) -> None:
        for note in self.notes:
            say(note, "yellow")

    # Lightning's hooks.

    def _serve_trainer(self) -> None:
        """A checkpoint is restored after `setup`, so each loader looks at the model again."""
        model = self.trainer.lightning_module if self.trainer else None
        self.serve(model if hasattr(model, "data_options") else None)

    def setup(self, stage: str | None = None) -> None:
        self._serve_trainer()
        if stage == "fit" or self.model is None:
            self.split(fitting=True)
            self._say_notes()

    def _ready(self, *, split: bool) -> None:
        self._serve_trainer()
        if split or not self.before.names:
            self.split()
        if self.model is not None:
            self.model.build_for(self)

    def _scoring(self, split: str, part: Any) -> Loader:
        loader = self.scoring_loader(split, part)
        loader.model = self.model
        return loader

    def val_dataloader(self) -> Loader:
        self._ready(split=True)
        part = self.splits["val"]
        if not (self.fixed or self._is_the_models() or len(part := self.take(part, ~self.among(self.before, part)))):
            raise UserError("The model was fitted on other splits, and on all of this one. Give that fit's options.")
        return self._scoring("val", part)

    def test_dataloader(self) -> Loader | list[Loader]:
        """The test split; or for a model that was fitted elsewhere, all that it has not seen."""
        self._ready(split=False)
        if self.fixed:
            return [self._scoring(name, part) for name, part in self.splits.items() if name != "train"]
        if not self._is_the_models() and self.among(self.before, self.test_pool()).any():
            with suppress(UserError):  # Data that cannot be split is not that of the model's fit.
                self.split()
        if not self._is_the_models():
            (unseen,) = self.unseen_by([self.model])
            self._say_notes()
            return self._scoring("test", unseen.splits["test"])
        if "test" not in self.splits:
            raise UserError("There is no test split, since --data.test_fraction is 0.")
        return self._scoring("test", self.splits["test"])

    def predict_dataloader(self) -> Loader | list[Loader]:
        return self.test_dataloader()

    def state_dict(self) -> dict[str, Any]:
        """With these, `roadrisk.load` reads new data for a checkpoint as a run's config.yaml would have it."""
        return {
            "dataset": self.DATASET or f"{self.SOURCE.__module__}.{self.SOURCE.__name__}",
            "data": plain(asdict(self.source)),
        }

    def teardown(self, stage: str) -> None:
        self._accumulate(1)

    def on_exception(self, exception: BaseException) -> None:
        self._accumulate(1)

    # Sharing out the work.

    @property
    def processes(self) -> tuple[int, int]:
        """This one's rank, and their number."""
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    @property
    def device(self) -> torch.device:
        return self.trainer.strategy.root_device if self.trainer else torch.device("cpu")

    def epoch_numbers(self) -> np.random.Generator:
        trainer: Any = self.trainer
        epoch = trainer.current_epoch if trainer and not trainer.overfit_batches else 0
        return np.random.default_rng([self.seed, epoch])

    def shuffled(self, count: int, numbers: np.random.Generator) -> np.ndarray:
        """An order for all processes. They must take equally many steps, so a few items may come twice."""
        world = self.processes[1]
        return np.resize(numbers.permutation(count), math.ceil(count / world) * world)

    def share(self, batches: int) -> list[int]:
        """This process's batches to score. One without any would leave the others waiting, so it repeats the first."""
        rank, world = self.processes
        return list(range(rank, batches, world)) or [0]

    def pass_size(self, most: int) -> int:
        """Divide `batch_size` over the devices and over passes of at `most`, whose gradients the Trainer adds up."""
        batch, world = self.source.batch_size, self.processes[1]
        if (each := max(1, batch // world)) * world != batch:
            say(f"On {world} devices the batch is {each * world}.")
        size = max(size for size in range(1, min(most, each) + 1) if each % size == 0) if self.trainer else each
        if self.trainer and self.trainer.state.status == "running":
            self._accumulate(each // size)
        return size

    def _accumulate(self, passes: int) -> None:
        if self.trainer:
            self.trainer.accumulate_grad_batches = self.trainer.accumulate_grad_batches // self.passes * passes
            self.passes = passes
