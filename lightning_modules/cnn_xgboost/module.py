"""Table 6 of the paper. Steps 1 to 5 are `prepare`, step 6 is Lightning's training, and steps 7 to 10 are `finish`."""

from typing import Any, Literal

import numpy as np
import torch
from torch import nn

from roadrisk.core.console import say
from roadrisk.core.errors import UserError, check_range, option
from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.cnn_xgboost.kernels import cross_validate
from roadrisk.lightning_modules.cnn_xgboost.network import CHANNELS, Cascade, Kernel, extractor
from roadrisk.lightning_modules.cnn_xgboost.pca import Components
from roadrisk.lightning_modules.severity.training_rows import Labelled, TrainingRows
from roadrisk.lightning_modules.severity.xgboost_module import XGBoostModule

# The paper's 14, in its order.
PUBLISHED = "SPEED PCRASH GVWR BDYTYP FIRE REST_USE AIR_BAG HOUR WKDY LGTCON WEATHR VTRAFWAY VALIGN AGE"


def _published(inputs: TableSpec) -> list[int]:
    names = [column.name.upper() for column in inputs.preprocessing.columns]
    if absent := [name for name in PUBLISHED.split() if name not in names]:
        raise UserError(
            f"{option('reduction')} published: is for the fars dataset. This data lacks {', '.join(absent)}."
        )
    return [names.index(name) for name in PUBLISHED.split()]


class CNNXGBoost(XGBoostModule):
    """CNN-XGBoost. The CNN's defaults are Table 5.

    Args:
        reduction: What the CNN reads: the principal components, as many variables from the top of their ranking,
            the paper's 14 FARS variables, or all variables.
        variance: Keep the fewest components that hold this share of the variance.
        kernel: The size of both convolutions, or of each as in Table 4: [3, 5].
        dense_units: The features that the trees get.
        dropout: On those, while the CNN trains.
        kernel_search: Choose `kernel` by cross-validated MAPE on the training rows.
        kernels: The sizes, or pairs of them, to try.
        search_epochs: Of each fit in that search.
    """

    network: Cascade

    def __init__(
        self,
        reduction: Literal["components", "ranking", "published", "none"] = "components",
        variance: float = 0.85,
        kernel: int | list[int] = 3,
        dense_units: int = 256,
        dropout: float = 0.3,
        kernel_search: bool = False,
        kernels: list[int | list[int]] = [2, 3, 5],  # noqa: B006
        search_epochs: int = 5,
        **kwargs: Any,
    ) -> None:
        self.follow_recipe("cnn-xgboost", kwargs)
        super().__init__(**kwargs)
        self.check_ranges(variance=(0.01, 1), dense_units=(1, 8192), dropout=(0, 0.9), search_epochs=(1, 10_000))
        check_range(f"The length of {option('kernels')}", len(kernels), 1, 64)
        for name, sizes in [("kernel", kernel), *(("kernels", one) for one in kernels)]:
            if not isinstance(sizes, int) and len(sizes) != len(CHANNELS):
                raise UserError(f"{option(name)} {sizes}: give one size, or one for each of the two convolutions.")
            for size in [sizes] if isinstance(sizes, int) else sizes:
                check_range(option(name), size, 1, 64)
        self.reduction, self.variance, self.search_epochs = reduction, variance, search_epochs
        self.kernels = kernels if kernel_search else []

    def build(self, inputs: TableSpec) -> Cascade:
        o = self.hparams
        self.listed = _published(inputs) if o.reduction == "published" else list(range(inputs.variables))
        return Cascade(inputs.variables, len(inputs.classes), o.kernel, o.dense_units, o.dropout)

    def on_fit_start(self) -> None:
        """The CNN trains through its own last layer, also where it goes on from a whole model."""
        self.network.trees.booster, self.finished = None, False

    def prepare(self, given: TrainingRows) -> None:
        network = self.network
        if network.trees.booster is not None:  # A fitted model's CNN trains on, so what feeds that has to stay.
            say(f"The PCA and the kernel size, {network.kernel}, are the starting model's. The trees are grown afresh.")
            return
        weight, bias = (torch.tensor(part, dtype=torch.float32) for part in self._reduce(given.scaled_on))
        kernel = network.kernel
        if self.kernels:
            reduced = nn.functional.linear(torch.from_numpy(given.train.x), weight, bias).numpy()
            kernel = self._search_kernels(Labelled(reduced, given.train.label), given)
        torch.manual_seed(given.seed)
        network.shape(len(weight), kernel)
        network.reduction.load_state_dict({"weight": weight, "bias": bias})

    def _reduce(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pca, columns = Components.fit(x, self.variance), self.inputs.preprocessing.columns
        used = {"components": None, "ranking": pca.ranking[: pca.kept]}.get(self.reduction, self.listed)
        shares, scores = pca.shares.tolist(), pca.composite.tolist()
        self.findings["pca"] = {
            "reduction": self.reduction,
            "rows": len(x),
            "variance": self.variance,
            "kept": pca.kept,
            "components": [
                {"eigenvalue": value, "share": shares[i], "cumulative": sum(shares[: i + 1])}
                for i, value in enumerate(pca.eigenvalues.tolist())
            ],
            "ranking": [
                {"variable": columns[i].name, "title": columns[i].title, "score": scores[i]}
                | {"used": used is None or i in used}
                for i in pca.ranking
            ],
        }
        say(f"PCA: {pca.kept} of {len(columns)} components hold {sum(shares[: pca.kept]):.1%} of the variance.")
        return pca.projection(used)

    def _search_kernels(self, rows: Labelled, given: TrainingRows) -> Kernel:
        def build(kernel: Kernel) -> nn.Module:
            torch.manual_seed(given.seed)
            cnn = extractor(rows.x.shape[1], kernel, self.network.units, self.network.dropout)
            return nn.Sequential(cnn, nn.Linear(self.network.units, self.network.classes)).to(given.device)

        schedule: dict[str, Any] = {"epochs": self.search_epochs, "batch_size": given.batch_size, "lr": self.lr}
        found = cross_validate(build, self.kernels, rows, given.folds(self.search_folds), **schedule)
        means = np.mean(found, axis=1).tolist()
        best = self.kernels[np.argmin(means)]
        say(f"Kernel search: {best}, with MAPE {min(means):.1f}%.")
        results = [{"kernel": kernel, "mape": means[i], "folds": found[i]} for i, kernel in enumerate(self.kernels)]
        self.findings["kernel_search"] = {"chosen": best, "results": results}
        self.settled |= {"kernel": best, "kernel_search": False}
        return best

    def finish(self, given: TrainingRows) -> None:
        def features(x: np.ndarray) -> np.ndarray:
            return torch.cat(
                [self.network.features(part) for part in torch.from_numpy(x).split(self.pass_rows)]
            ).numpy()

        self.network.eval().drop_dead_features(torch.from_numpy(given.train.x).split(self.pass_rows))
        self.boost(self.network.trees, given, features)
