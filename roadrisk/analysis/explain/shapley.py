"""Shapley values of one row at a time: by DeepSHAP for networks, and by permutation for any model.

DeepSHAP averages DeepLIFT's multipliers against each row of a background. The network runs once on the background,
which records what went into each step that is not linear. It then runs on a row, and each such step keeps its value
but gets the slope of the line to its background value. So an ordinary backward pass gives multipliers whose products
with the inputs' changes add up to the output's.

| Step | Rule |
|---|---|
| ReLU, hard-swish, hard-sigmoid, square root ... | the change in output over the change in input |
| a product: the field, squeeze-and-excitation, attention | each factor meets the other's midpoint, its Shapley share |
| LayerNorm, softmax, multi-head attention | written out as the two above |
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from roadrisk.core.console import with_progress
from roadrisk.lightning_modules.severity.base import SeverityModule

NAMES = {"deep": "DeepSHAP", "permutation": "permutation SHAP"}
ROUNDING = 1e-4  # Of a probability. A smaller change is float32's noise.
TINY = 1e-7
ELEMENTWISE = {F.relu, F.hardswish, F.hardsigmoid, F.gelu, Tensor.sigmoid, Tensor.tanh, Tensor.sqrt, Tensor.clamp}
PRODUCTS = {
    Tensor.mul: torch.mul,
    Tensor.__mul__: torch.mul,
    Tensor.matmul: torch.matmul,
    Tensor.__matmul__: torch.matmul,
}

CELLS_AT_ONCE = 2**23


def _with_slope(value: Tensor, linear: Tensor) -> Tensor:
    """`value`, with the gradient of `linear`."""
    return value.detach() + (linear - linear.detach())


class Rules(TorchFunctionMode):
    """Records while `background` is None, and then plays the record back against each later pass."""

    def __init__(self) -> None:
        super().__init__()
        self.record: list[tuple[Tensor, ...]] = []
        self.background: Iterator[tuple[Tensor, ...]] | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in ELEMENTWISE:
            options = {key: value for key, value in kwargs.items() if key != "inplace"}
            return self.elementwise(lambda x: func(x, *args[1:], **options), args[0])
        if func in PRODUCTS and isinstance(args[1], Tensor):
            return self.product(PRODUCTS[func], *args)
        if func is Tensor.softmax:
            return self.softmax(args[0])
        if func is F.layer_norm:
            return self.layer_norm(args[0], kwargs["weight"], kwargs["bias"], kwargs["eps"])
        if func is F.multi_head_attention_forward:
            return self.self_attention(args[0], args[4], *args[5:7], *args[11:13]), None
        return func(*args, **kwargs)

    def elementwise(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        y = function(x.detach())
        if self.background is None:
            self.record.append((x, y))
            return y
        x0, y0 = next(self.background)
        change = x.detach() - x0
        return _with_slope(y, x * torch.where(change.abs() > TINY, (y - y0) / change, 0))

    def product(self, multiply: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor) -> Tensor:
        if self.background is None:
            self.record.append((a, b))
            return multiply(a, b)
        a0, b0 = next(self.background)
        return _with_slope(multiply(a, b), multiply(a, (b.detach() + b0) / 2) + multiply((a.detach() + a0) / 2, b))

    def softmax(self, x: Tensor) -> Tensor:
        """Over the last axis, as exp(x - log(sum(exp(x))))."""
        wide = x.double()
        total = self.elementwise(torch.log, self.elementwise(torch.exp, wide).sum(dim=-1, keepdim=True))
        return self.elementwise(torch.exp, wide - total).to(x.dtype)

    def layer_norm(self, x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
        centred = x - x.mean(dim=-1, keepdim=True)
        variance = self.product(torch.mul, centred, centred).mean(dim=-1, keepdim=True)
        return self.product(torch.mul, centred, self.elementwise(torch.rsqrt, variance + eps)) * weight + bias

    def self_attention(
        self, x: Tensor, heads: int, qkv_w: Tensor, qkv_b: Tensor, out_w: Tensor, out_b: Tensor
    ) -> Tensor:
        """On tokens (L, N, width), as torch's function has them."""
        parts = F.linear(x, qkv_w, qkv_b).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (heads, -1)).permute(1, 2, 0, 3) for part in parts)
        weights = self.softmax(self.product(torch.matmul, q, k.transpose(-1, -2)) * q.shape[-1] ** -0.5)
        return F.linear(self.product(torch.matmul, weights, v).permute(2, 0, 1, 3).flatten(2), out_w, out_b)


class DeepShap:
    """Of `model`, which maps rows (N, V) to outputs (N, C), one row at a time."""

    def __init__(self, model: Callable[[Tensor], Tensor], background: Tensor) -> None:
        self.model, self.background, self.rules = model, background, Rules()
        with torch.no_grad(), self.rules:
            model(background)

    def __call__(self, row: Tensor) -> Tensor:
        """Attributions (V, C). They add up to the row's output less the background's mean output."""
        x = row.expand_as(self.background).clone().requires_grad_()
        self.rules.background = iter(self.rules.record)
        with self.rules:
            outputs = self.model(x)
        multipliers = [torch.autograd.grad(output.sum(), x, retain_graph=True)[0] for output in outputs.T]
        return (torch.stack(multipliers, dim=-1) * (row - self.background)[..., None]).mean(dim=0)


class PermutationShap:
    """Of any `model` from rows (N, V) to outputs (N, C), by one random order of the variables, walked there and back.

    That is exact where variables act alone or in pairs. It is the method of shap's PermutationExplainer, which
    compiles for many seconds at each start, and takes close values for equal though a tree's threshold may part them.
    """

    def __init__(self, model: Callable[[np.ndarray], np.ndarray], background: np.ndarray, seed: int) -> None:
        self.model, self.background, self.rng = model, background, np.random.default_rng(seed)

    def __call__(self, row: np.ndarray) -> np.ndarray:
        """Attributions (V, C). They add up to the row's output less the background's mean output."""
        count = len(row)
        place, step = self.rng.permutation(count), np.arange(2 * count + 1)[:, None]
        # A variable takes the row's value at its place in the order, and gives it up `count` steps later.
        from_row = (place < step) & (step <= place + count)
        parts = np.array_split(self.background, len(self.background) * from_row.size // CELLS_AT_ONCE + 1)
        total = np.sum([self._walk(np.where(from_row, row, part[:, None])) for part in parts if len(part)], axis=0)
        change = np.diff(total, axis=0) / len(self.background)
        return (change[place] - change[place + count]) / 2

    def _walk(self, paths: np.ndarray) -> np.ndarray:
        """The outputs (steps, C), summed over paths (B, steps, V). A step that changes nothing is not scored."""
        rows = paths.reshape(-1, paths.shape[-1])
        bits = rows.view(f"u{rows.itemsize}")  # By which NaN equals NaN.
        new = np.append(True, (bits[1:] != bits[:-1]).any(axis=1))
        return self.model(rows[new])[new.cumsum() - 1].reshape(*paths.shape[:2], -1).sum(axis=0)


@dataclass
class Attributions:
    values: np.ndarray  # (rows, variables, classes)
    probabilities: np.ndarray  # (rows, classes)
    base: np.ndarray  # (classes,): the background's mean

    @property
    def miss(self) -> float:
        """How far the worst row's attributions are from adding up, as a share of its change in output."""
        change = self.probabilities - self.base
        error = np.abs(self.values.sum(axis=1) - change).sum(axis=1)
        return float((error / np.maximum(np.abs(change).sum(axis=1), ROUNDING)).max())


def _deep(module: SeverityModule, background: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    # Large images take the background in parts, which bounds each backward pass but not the records.
    parts = torch.tensor(background, device=module.device).split(max(1, module.pass_rows // 4))
    explainers = [(DeepShap(module, part), len(part) / len(background)) for part in parts]

    def explain(row: np.ndarray) -> np.ndarray:
        x = torch.tensor(row, device=module.device)
        return torch.stack([explainer(x) * share for explainer, share in explainers]).sum(dim=0).cpu().numpy()

    return explain


def attribute(module: SeverityModule, x: np.ndarray, background: np.ndarray, method: str, seed: int) -> Attributions:
    explain = _deep(module, background) if method == "deep" else PermutationShap(module.score, background, seed)
    with module.threads():
        values = np.stack(list(with_progress(map(explain, x), len(x), NAMES[method])))
    return Attributions(values, module.score(x), module.score(background).mean(axis=0))
