"""The paper's feature screening: how much each variable alone says about severity."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from roadrisk.datamodules.tabular.preprocessing import Preprocessing
from roadrisk.datamodules.tabular.records import Variable

BINS = 10


def screen(rows: pl.DataFrame, variables: Sequence[Variable]) -> pl.DataFrame:
    """Pearson, Spearman and mutual information (in nats). Categories stand in the order of their codes."""
    from sklearn.metrics import mutual_info_score

    label, found = rows["label"].cast(pl.Float64), []
    for variable, values in zip(variables, Preprocessing.fit(rows, variables, "range").apply(rows).T, strict=True):
        pair = pl.DataFrame({"x": values.astype(float), "y": label})
        correlations = pair.select(pl.corr("x", "y", method=m).fill_nan(None).alias(m) for m in ("pearson", "spearman"))
        if variable.categories is None and len(np.unique(values)) > BINS:
            values = np.searchsorted(np.quantile(values, np.linspace(0, 1, BINS + 1)[1:-1]), values)
        information = mutual_info_score(np.unique(values, return_inverse=True)[1], rows["label"].to_numpy())
        names = {"variable": variable.name, "title": variable.title}
        found.append(names | correlations.row(0, named=True) | {"mutual_information": float(information)})
    return pl.DataFrame(found, schema_overrides={"pearson": pl.Float64, "spearman": pl.Float64})


def strongest(screening: pl.DataFrame, by: str, count: int) -> set[str]:
    return set(
        screening.sort(pl.col(by).abs(), descending=True, nulls_last=True, maintain_order=True)["variable"][:count]
    )
