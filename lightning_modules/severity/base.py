"""The LightningModule of every severity model."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
import torch
import torch.distributed as dist
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor
from torch.nn import functional as F

from roadrisk.core.console import say
from roadrisk.core.errors import UserError, option
from roadrisk.datamodules.tabular import tensors
from roadrisk.datamodules.tabular.datamodule import SCORING_ROWS, RowBatch, TabularDataModule
from roadrisk.datamodules.tabular.preprocessing import check_unseen, smote
from roadrisk.datamodules.tabular.readers.table import read_unlabelled
from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.base import Module
from roadrisk.lightning_modules.devices import in_float32
from roadrisk.lightning_modules.severity.training_rows import Labelled, TrainingRows
from roadrisk.lightning_modules.severity.unknown import averaged_logits
from roadrisk.metrics.calibration import apply_rule, fit_calibration, fit_rule
from roadrisk.metrics.severity import Rows, Severity


class SeverityModule(Module):
    """A model subclasses this, and builds a network: rows (N, variables) in, logits (N, classes) out.

    Args:
        inputs: The classes and the preprocessing. Default: fitted on the training rows.
        rebalance: Weigh classes by their inverse share of the real rows, fill them up by SMOTE, both, or neither.
        calibrate: Fit probabilities and the class rule on validation. Otherwise: the raw softmax, and its argmax.
        monitor: The validation metric that picks the best checkpoint and stops training.
        size_curve: For a run's report, fit this many more models, each on a third of the last one's training rows.
        all_rows: Fit scaling and PCA on all rows, the test's too. In a run, only under the paper's protocol.
    """

    task = "severity"
    Inputs = TableSpec
    FITTED = ("scale", "offsets", "rule", "finished", "findings", "settled")
    UNIT = "rows"
    KEY: ClassVar = ["split", "id"]
    HALF_ON_CPU = False
    # Whether a missing value reaches the network as NaN.
    TAKES_MISSING: ClassVar[bool] = False
    # Whether `roadrisk explain` has a DeepSHAP rule for every step of the network.
    deep_shap = True
    # Rows per forward pass that fit in a few gigabytes.
    pass_rows = 4096
    inputs: TableSpec
    loss_weights: Tensor | None

    def __init__(
        self,
        inputs: TableSpec | None = None,
        rebalance: Literal["none", "weights", "smote", "both"] = "none",
        calibrate: bool = True,
        monitor: Literal["loss", "auc", "macro_f1"] = "loss",
        size_curve: int = 0,
        all_rows: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(inputs, monitor, **kwargs)
        self.check_ranges(size_curve=(0, 10))
        self.rebalance, self.calibrate, self.size_curve, self.all_rows = rebalance, calibrate, size_curve, all_rows
        self.rows: TrainingRows | None = None  # During a fit.
        self.register_buffer("loss_weights", None, persistent=False)
        self._forget_stages()

    def _forget_stages(self) -> None:
        # Probabilities are softmax(scale * logits + offsets), and the class is the argmax of rule * probabilities.
        self.scale, self.offsets, self.rule, self.finished = 1.0, [0.0], [1.0], False
        # What the stages found, for the report; and the options that repeat the fit without searching.
        self.findings: dict[str, Any] = {}
        self.settled: dict[str, Any] = {}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        super().set_extra_state(state)
        if not self.calibrate:
            self.scale, self.offsets, self.rule = 1.0, [0.0], [1.0]

    @classmethod
    def inputs_of(cls, data: Any, options: Mapping[str, Any]) -> TableSpec:
        if not isinstance(data, TabularDataModule):
            return tensors.fit_inputs(data, cls.TAKES_MISSING)
        if options.get("all_rows") and data.source.scaling != "range":
            raise UserError(
                f"--data.scaling {data.source.scaling} would see the test's classes. Add {option('all_rows')} false."
            )
        return data.fit_inputs(all_rows=options.get("all_rows", False), keep_missing=cls.TAKES_MISSING)

    # Fitting in stages.

    def prepare(self, rows: TrainingRows) -> None:
        """Fit what comes before gradient descent. One process does, and the others get its `state_dict`."""

    def finish(self, rows: TrainingRows) -> Labelled | None:
        """Likewise, fit what comes after gradient descent or stands in for it. Calibration follows.

        It may give logits and labels of training rows, from parts that did not learn from them, to calibrate on too.
        """
        return None

    def labelled(self, rows: pl.DataFrame) -> Labelled:
        return Labelled(self.inputs.preprocessing.apply(rows), rows["label"].to_numpy().astype(int))

    def start_fit(self) -> None:
        self.cpu()  # Where the stages work. The Trainer moves it afterwards.
        if data := self.data:
            (train, val), units = (self.labelled(data.splits[name]) for name in ("train", "val")), data.units
            about = (self.labelled(data.records.rows) if self.all_rows else train).x, data.source.batch_size, data.seed
        elif self.DESCENDS and self.rebalance in ("smote", "both"):
            raise UserError(f"{option('rebalance')} {self.rebalance} cannot add rows to your loader. Use weights.")
        else:
            train, val = (Labelled(*tensors.read(self.loader(name), self.inputs)) for name in ("train", "val"))
            units = pl.int_range(len(train.x), eager=True).cast(pl.String)
            about = train.x, getattr(self.loader("train"), "batch_size", None) or 64, torch.initial_seed() % 2**31
        self.rows = TrainingRows(train, units, self.rebalanced(train, about[2]), val, *about)
        self.rows.device = self.trainer.strategy.root_device
        self._forget_stages()
        if self.STAGED:
            self._on_first_process(self.prepare)

    def rebalanced(self, rows: Labelled, seed: int) -> Labelled:
        """The rows to learn from. With `both`, as in the paper, rare classes are corrected twice."""
        if self.rebalance in ("weights", "both"):
            counts = np.bincount(rows.label)
            self.loss_weights = torch.tensor(counts.mean() / counts, dtype=torch.float32)
        if self.rebalance in ("smote", "both"):
            return Labelled(
                *smote(rows.x, rows.label, [c.is_category for c in self.inputs.preprocessing.columns], seed)
            )
        return rows

    def row_weights(self, label: np.ndarray) -> np.ndarray | None:
        return None if self.loss_weights is None else self.loss_weights.cpu().numpy()[label]

    def _on_first_process(self, work: Callable[[TrainingRows], None]) -> None:
        assert self.rows is not None
        if first := self.trainer.is_global_zero:
            work(self.rows)
        if self.trainer.world_size > 1:
            self.load_state_dict(self.trainer.strategy.broadcast(self.state_dict() if first else {}))

    def conclude(self, rows: TrainingRows) -> None:
        """`finish`, and calibrate."""
        held_out, known = self.eval().finish(rows), []
        if len(rows.val.x):
            with torch.no_grad():
                logits = torch.cat([self._logits(x) for x in torch.from_numpy(rows.val.x).split(SCORING_ROWS)])
            known.append(Labelled(logits.numpy(), rows.val.label))
        if held_out is not None:
            known.append(held_out)
        if known:
            self._calibrate(np.vstack([one.x for one in known], dtype=float), np.hstack([one.label for one in known]))
        self.finished = True

    def _calibrate(self, logits: np.ndarray, label: np.ndarray) -> None:
        if self.calibrate:
            self.scale, self.offsets = fit_calibration(logits, label)
            self.rule = fit_rule(self.probabilities(torch.tensor(logits)).numpy(), label)

    def on_fit_end(self) -> None:
        super().on_fit_end()
        if self.STAGED and self.DESCENDS:
            self._on_first_process(self.conclude)
            for saver in self.trainer.checkpoint_callbacks:  # Their checkpoints lack the stage that was just fitted.
                if isinstance(saver, ModelCheckpoint):
                    for path in sorted({saver.best_model_path, saver.last_model_path} - {""}):
                        self.trainer.save_checkpoint(path, saver.save_weights_only)

    def teardown(self, stage: str) -> None:
        self.rows = None

    def training_step(self, batch: Any) -> Tensor:
        if not isinstance(batch, RowBatch):
            batch = RowBatch(tensors.scaled(batch[0], self.inputs), batch[1].long())
        loss = F.cross_entropy(logits := self.network(batch.x).float(), batch.label, self.loss_weights)
        logged = {"train/loss": loss, "train/accuracy": (logits.argmax(dim=1) == batch.label).float().mean()}
        self.log_dict(logged, on_step=False, on_epoch=True, batch_size=len(batch), sync_dist=True)
        return loss

    # Scoring.

    def _logits(self, x: Tensor) -> Tensor:
        if self.STAGED and not self.finished and self.rows is None:
            raise UserError(f"This {type(self).__name__} lacks its last stage: it has not been through a whole fit.")
        with in_float32(x.device):
            return averaged_logits(self.network, x, self.inputs.preprocessing.columns)

    def probabilities(self, logits: Tensor) -> Tensor:
        return (logits.double() * self.scale + logits.new_tensor(self.offsets, dtype=torch.float64)).softmax(dim=-1)

    def forward(self, x: Any) -> Tensor:
        """Calibrated probabilities (N, classes) of a data frame's records, or of rows as its training batches had."""
        self.require_network()
        if not isinstance(x, Tensor):
            rows, notes = read_unlabelled(x, self.inputs.schema, columns := self.inputs.preprocessing.columns)
            for note in (*notes, *check_unseen(columns, rows)):
                say(note, "yellow")
            return torch.from_numpy(self.score(self.inputs.preprocessing.apply(rows)))
        return self.probabilities(self._logits(tensors.scaled(x, self.inputs)))

    @torch.no_grad()
    def score(self, x: np.ndarray) -> np.ndarray:
        """Calibrated probabilities of any number of preprocessed rows."""
        parts = torch.tensor(x, dtype=torch.float32).split(self.pass_rows)
        return torch.cat([self.probabilities(self._logits(part.to(self.device))).cpu() for part in parts]).numpy()

    def on_validation_start(self) -> None:
        """Each device has its own batch statistics, and the checkpoint will hold the first's."""
        super().on_validation_start()
        for buffer in self.buffers() if self.trainer.world_size > 1 and self.trainer.state.fn == "fit" else []:
            dist.broadcast(buffer, 0)

    def score_rows(self, batch: Any, *, testing: bool) -> tuple[pl.DataFrame, Tensor]:
        if not isinstance(batch, RowBatch):
            (x, label), (split, name) = tensors.pair(batch), self.name_batch()
            ids = [f"{name}-{row:06}" for row in range(len(x))]
            batch = RowBatch(
                tensors.scaled(x, self.inputs), label, pl.DataFrame({"split": split, "id": ids, "group": ids})
            )
        if not (logits := self._logits(batch.x).cpu()).isfinite().all():
            raise UserError(f"The model's output is not a number. Try a lower {option('lr')}.")
        labels = {} if batch.label is None else {"label": batch.label.cpu().numpy()}
        return batch.names.hstack(pl.DataFrame(labels | {"logits": logits.double().numpy()})), logits

    def as_predictions(self, rows: pl.DataFrame) -> pl.DataFrame:
        p, classes = self.probabilities(torch.tensor(rows["logits"].to_numpy())).numpy(), np.array(self.inputs.classes)
        named = {"label": classes[rows["label"]]} if "label" in rows.columns else {}
        named |= {"predicted": classes[apply_rule(p, self.rule)]}
        named |= {f"p_{name}": column for name, column in zip(classes, p.T, strict=True)}
        return rows.select("split", "id", "group").hstack(pl.DataFrame(named))

    def measure(self, rows: pl.DataFrame, *, fit: bool) -> dict[str, float]:
        if fit and self.DESCENDS:
            self._calibrate(rows["logits"].to_numpy(), rows["label"].to_numpy())
        scored = Rows(self.as_predictions(rows))
        figures = Severity(scored, scored.probabilities, scored.predicted).point()
        return {"loss": figures["log_loss"]} | {name: figures[name] for name in ("auc", "accuracy", "macro_f1")}
