"""Batches from a user's own DataLoader: numbers (N, variables) of any scale, and their classes (N,), counted from 0."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
import torch
from torch import Tensor

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.preprocessing import Preprocessing
from roadrisk.datamodules.tabular.records import Variable
from roadrisk.datamodules.tabular.spec import TableSpec

SHAPE = "A batch must be numbers (N, variables) and whole-number classes (N,), from 0 for the least severe."
SCHEMA = {"tensors": True}


def pair(batch: Any) -> tuple[Tensor, Tensor | None]:
    x, label = [*batch, None][:2] if isinstance(batch, list | tuple) else (batch, None)
    if not isinstance(x, Tensor) or x.ndim != 2:
        raise UserError(f"{SHAPE} Give a DataModule as datamodule=.")
    if label is not None and (label.shape != (len(x),) or label.is_floating_point() or label.min() < 0):
        raise UserError(f"{SHAPE} These classes are {label.dtype} {tuple(label.shape)}, from {label.min()}.")
    return x, None if label is None else label.long()


def _table(x: Tensor) -> pl.DataFrame:
    return pl.DataFrame(x.detach().cpu().double().numpy(), [f"x{i}" for i in range(x.shape[1])], orient="row")


def _whole(loader: Iterable[Any]) -> tuple[Tensor, Tensor]:
    rows: Any = list(zip(*map(pair, loader), strict=True))
    if rows[1][0] is None:
        raise UserError(f"{SHAPE} These have no classes.")
    return torch.cat(rows[0]), torch.cat(rows[1])


def fit_inputs(loader: Iterable[Any], keep_missing: bool) -> TableSpec:
    x, label = _whole(loader)
    if len(counts := label.bincount()) < 2 or not counts.all():
        raise UserError(f"{SHAPE} Each needs training rows, and they have {counts.tolist()[:20]}.")
    rows = _table(x)
    preprocessing = Preprocessing.fit(rows, [Variable(name, name) for name in rows.columns], "rank", keep_missing)
    return TableSpec([str(number) for number in range(len(counts))], preprocessing, schema=SCHEMA)


def scaled(x: Tensor, inputs: TableSpec) -> Tensor:
    """A model that was fitted on a DataModule takes its batches' rows, which are scaled already."""
    if x.shape[1] != inputs.variables:
        raise UserError(f"The model takes {inputs.variables} variables, and these rows have {x.shape[1]}.")
    if inputs.schema == SCHEMA:
        return torch.from_numpy(inputs.preprocessing.apply(_table(x))).to(x.device)
    if ((x < 0) | (x > 1)).any():
        raise UserError("This model was fitted on a DataModule, whose rows lie in [0, 1]. Give it a data frame.")
    return x


def read(loader: Iterable[Any], inputs: TableSpec) -> tuple[np.ndarray, np.ndarray]:
    """All of its rows, scaled, and their classes."""
    x, label = _whole(loader) if loader != [] else (torch.zeros(0, inputs.variables), torch.zeros(0, dtype=torch.long))
    return scaled(x, inputs).float().numpy(), label.numpy()
