"""XGBoost as a network: growing it, and searching its grid."""

import itertools
import json
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import torch
import xgboost
from scipy.special import log_softmax
from torch import Tensor

from roadrisk.core.console import cores, in_parallel, with_progress
from roadrisk.core.errors import UserError
from roadrisk.lightning_modules.severity.training_rows import Labelled
from roadrisk.lightning_modules.severity.trees import Trees

# Up to this many cells, a fit per core is faster than one fit on all of them, and the copies are small.
SMALL_TABLE = 2**24
# Up to this many cells times rounds, a fit takes seconds. Threads would save little, and lose much on a busy machine.
SHORT_FIT = 2**31


def parameters(classes: int, seed: int, device: torch.device, max_bin: int) -> dict[str, Any]:
    """XGBoost's settings that no search varies."""
    cuda = xgboost.build_info().get("CUDA_VERSION")  # A newer one than torch's may not run where torch does.
    on_gpu = device.type == "cuda" and cuda and cuda[0] <= int((torch.version.cuda or "0").split(".")[0])
    task = {"objective": "binary:logistic"} if classes == 2 else {"objective": "multi:softprob", "num_class": classes}
    return task | {"device": str(device) if on_gpu else "cpu", "tree_method": "hist", "max_bin": max_bin, "seed": seed}


def _logits(booster: xgboost.Booster, x: np.ndarray, rounds: int = 0) -> np.ndarray:
    margin = booster.inplace_predict(x, iteration_range=(0, rounds), predict_type="margin")
    return margin if margin.ndim == 2 else np.column_stack([np.zeros_like(margin), margin])


class _Progress(xgboost.callback.TrainingCallback):
    def __init__(self, ticks: Any) -> None:
        super().__init__()
        self.ticks = ticks

    def before_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        next(self.ticks)
        return False


class Booster(Trees):
    """Eq. 9. The checkpoint holds XGBoost's own UBJSON, which its later versions read. Scoring is on the CPU."""

    def __init__(self) -> None:
        super().__init__()
        self.booster: xgboost.Booster | None = None

    def get_extra_state(self) -> Tensor:
        return torch.from_numpy(np.array(self.booster.save_raw("ubj") if self.booster else [], dtype=np.uint8))

    def set_extra_state(self, state: Tensor) -> None:
        try:
            self.booster = xgboost.Booster(model_file=bytearray(state.cpu().numpy())) if len(state) else None
        except ValueError as error:
            raise UserError(
                f"The checkpoint's trees are damaged, or too new for XGBoost {xgboost.__version__}."
            ) from error

    def adopt(self, booster: xgboost.Booster) -> None:
        self.booster = xgboost.Booster(model_file=booster.save_raw("ubj"))  # Which forgets the device and the threads.

    def grow(
        self, settings: Mapping[str, Any], rows: Labelled, weights: np.ndarray | None, val: Labelled, stop: int | None
    ) -> dict[str, list[float]]:
        """Give the loss after each round. With `stop`, keep the rounds up to validation's best."""
        log: dict[str, Any] = {}
        settings = dict(settings)
        rounds, bins = settings.pop("n_estimators"), settings["max_bin"]
        settings |= {"nthread": 1} if rows.x.size * rounds <= SHORT_FIT else {}
        train = xgboost.QuantileDMatrix(rows.x, rows.label, weight=weights, max_bin=bins)
        watch = [(train, "train"), (xgboost.DMatrix(val.x, val.label), "val")]
        ticks: Any = with_progress(range(rounds), rounds, "Boosting")
        with closing(ticks):
            watching: dict[str, Any] = {"evals": watch, "evals_result": log, "early_stopping_rounds": stop}
            booster = xgboost.train(
                settings, train, rounds, **watching, verbose_eval=False, callbacks=[_Progress(ticks)]
            )
        self.adopt(booster[: booster.best_iteration + 1] if stop else booster)
        return {split: [float(loss) for loss in next(iter(metrics.values()))] for split, metrics in log.items()}

    def forward(self, x: Tensor) -> Tensor:
        assert self.booster
        return torch.tensor(_logits(self.booster, x.detach().cpu().numpy())).to(x)

    def cost(self, x: Tensor) -> dict[str, float]:
        assert self.booster
        trees = json.loads(self.booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
        leaves = self.booster.predict(xgboost.DMatrix(x.numpy()), pred_leaf=True).reshape(len(x), -1).astype(int)
        nodes = comparisons = 0
        for tree, reached in zip(trees, leaves.T, strict=True):
            depth = {0: 0}
            for node, children in enumerate(zip(tree["left_children"], tree["right_children"], strict=True)):
                if node in depth and children[0] > 0:
                    depth |= dict.fromkeys(children, depth[node] + 1)
            nodes += len(depth)
            comparisons += sum(depth[leaf] * rows for leaf, rows in enumerate(np.bincount(reached).tolist()) if rows)
        return {"trees": len(trees), "parameters": nodes, "flops_per_row": round(comparisons / len(x)) + len(trees)}


def search_grid(
    settings: Mapping[str, Any], grid: Mapping[str, Sequence[Any]], rows: Labelled, folds: Sequence[np.ndarray]
) -> list[dict[str, Any]]:
    """Table 6, step 8: each combination, with its accuracy and log loss on held-out rows, as means over the folds.

    A fold is binned once for many fits. One fit serves every `n_estimators`, since its first rounds are a smaller fit.
    """
    axes = {name: list(dict.fromkeys(values)) for name, values in grid.items()}
    sizes = sorted(axes.pop("n_estimators", [settings["n_estimators"]]))
    fits = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    side_by_side = settings["device"] == "cpu" and rows.x.size <= SMALL_TABLE
    shares, threads = (min(cores(), len(fits)), {"nthread": 1}) if side_by_side else (1, {})
    fixed = {name: value for name, value in settings.items() if name != "n_estimators"} | threads
    scores = np.zeros((len(folds), len(fits), len(sizes), 2))

    def work(job: tuple[int, int]) -> None:
        fold, share = job
        train, held = rows[~folds[fold]], rows[folds[fold]]
        matrix = xgboost.QuantileDMatrix(train.x, train.label, max_bin=fixed["max_bin"], **threads)
        for index in range(share, len(fits), shares):
            booster = xgboost.train(fixed | fits[index], matrix, sizes[-1])
            booster.set_param("device", "cpu")
            for place, size in enumerate(sizes):
                log_p = log_softmax(_logits(booster, held.x, size), axis=1)
                right, loss = log_p.argmax(axis=1) == held.label, -log_p[np.arange(len(log_p)), held.label]
                scores[fold, index, place] = right.mean(), loss.mean()

    jobs, label = list(itertools.product(range(len(folds)), range(shares))), "Grid search"
    list(in_parallel(work, jobs, label) if side_by_side else with_progress(map(work, jobs), len(jobs), label))
    return [
        {"n_estimators": size} | fit | {"accuracy": accuracy, "log_loss": loss}
        for fit, by_size in zip(fits, scores.mean(axis=0).tolist(), strict=True)
        for size, (accuracy, loss) in zip(sizes, by_size, strict=True)
    ]
