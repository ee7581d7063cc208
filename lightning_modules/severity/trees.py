"""Networks that are made of trees, and scikit-learn's trees as plain arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

WALKS_AT_ONCE = 2**15  # Pairs of a row and a tree. More would leave the processor's cache.
BELOW, BETWEEN, ABOVE = -1.0, 2.0, 3.0  # Inputs lie in [0, 1].


class Trees(nn.Module):
    """Rows (N, V) to logits (N, classes). It has no torch parameters, and so counts its own cost."""

    def cost(self, x: Tensor) -> dict[str, float]:
        """`trees`; `parameters`, its thresholds and leaf values; `flops_per_row`, its comparisons and additions."""
        raise NotImplementedError


class Forest(Trees):
    """The log of the mean class shares of the leaves that a row reaches.

    The nodes of all trees are in one list, and a leaf's children are itself. So every row takes the same number of
    steps, in all trees at once. The checkpoint holds only these arrays, since scikit-learn itself stores trees
    only by pickling them, which could run code.
    """

    def __init__(self) -> None:
        super().__init__()
        self.arrays: dict[str, np.ndarray] = {}

    def get_extra_state(self) -> dict[str, Tensor]:
        return {name: torch.from_numpy(array) for name, array in self.arrays.items()}

    def set_extra_state(self, state: dict[str, Tensor]) -> None:
        self.arrays = {name: tensor.cpu().numpy() for name, tensor in state.items()}

    def adopt(self, trees: Sequence[Any]) -> None:
        """From the `tree_` of fitted estimators."""
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        parts = []
        for root, tree in zip(roots, trees, strict=True):
            is_leaf, rows = tree.children_left < 0, tree.n_node_samples[:, None]
            children = np.column_stack([tree.children_left, tree.children_right])
            parts.append(
                {
                    "children": root + np.where(is_leaf[:, None], np.arange(tree.node_count)[:, None], children),
                    "variable": np.where(is_leaf, 0, tree.feature),
                    "threshold": np.minimum(tree.threshold, BETWEEN),
                    "missing_right": tree.missing_go_to_left == 0,
                    "depth": tree.compute_node_depths() - 1,
                    # One more row, of the root's shares, keeps a class that a leaf never saw possible.
                    "shares": (tree.value[:, 0] * rows + tree.value[0, 0]) / (rows + 1),
                }
            )
        kinds = {"children": np.int32, "variable": np.int32, "depth": np.int16, "shares": np.float32}
        self.arrays = {name: np.concatenate([part[name] for part in parts], dtype=kinds.get(name)) for name in parts[0]}
        self.arrays["roots"] = roots

    def leaves(self, x: np.ndarray) -> np.ndarray:
        """The node (trees, N) at which each row ends."""
        arrays = self.arrays
        # Each variable twice: with a missing value below every threshold, and above.
        values = np.stack([np.nan_to_num(x, nan=BELOW), np.nan_to_num(x, nan=ABOVE)], axis=-1, dtype=float).ravel()
        place, first = 2 * arrays["variable"] + arrays["missing_right"], 2 * x.shape[1] * np.arange(len(x))
        children, threshold, steps = arrays["children"].ravel().astype(int), arrays["threshold"], arrays["depth"].max()
        ends = []
        for roots in np.array_split(arrays["roots"], len(x) * len(arrays["roots"]) // WALKS_AT_ONCE + 1):
            node = np.repeat(roots[:, None], len(x), axis=1)
            for _ in range(steps):
                node = children.take(2 * node + (values.take(first + place.take(node)) > threshold.take(node)))
            ends.append(node)
        return np.concatenate(ends)

    def forward(self, x: Tensor) -> Tensor:
        leaves = self.leaves(x.detach().cpu().numpy())
        mean = self.arrays["shares"].take(leaves, axis=0).mean(axis=0, dtype=float)
        return torch.from_numpy(mean).clamp(min=1e-12).log().to(x)

    def cost(self, x: Tensor) -> dict[str, float]:
        trees, (nodes, classes) = len(self.arrays["roots"]), self.arrays["shares"].shape
        splits = (nodes - trees) // 2
        comparisons = self.arrays["depth"][self.leaves(x.numpy())].sum() / len(x)
        parameters = splits + (nodes - splits) * classes
        return {"trees": trees, "parameters": parameters, "flops_per_row": round(comparisons) + trees * classes}
