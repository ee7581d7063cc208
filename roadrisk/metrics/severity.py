"""The metrics of severity models, from the predictions table. docs/metrics.md defines each."""

from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from roadrisk.core.arrays import Floats
from roadrisk.metrics.intervals import bootstrap
from roadrisk.metrics.layout import head, headline_split, nulls
from roadrisk.metrics.ranking import Ranking, Scored, ratio

CALIBRATION_BINS = 10
RISKIEST = 0.1


class Rows:
    """One split of the predictions table. The classes are its `p_` columns, from the least severe to the most."""

    def __init__(self, table: pl.DataFrame) -> None:
        table = table.sort("id")
        self.classes = [name[2:] for name in table.columns if name.startswith("p_")]
        self.probabilities: Floats = table.select(f"p_{name}" for name in self.classes).to_numpy()
        named = table["label", "predicted"].cast(pl.Enum(self.classes))
        self.label, self.predicted = (column.to_physical().to_numpy().astype(int) for column in named)
        self.group = table["group"].rank("dense").to_numpy().astype(int) - 1
        self.groups = int(self.group.max()) + 1


def calibration_bins(probability: Floats) -> np.ndarray:
    """Bins with equally many rows, since a rare class's probabilities would all share the first of equal width."""
    return np.searchsorted(np.quantile(probability, np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1]), probability)


class Severity:
    """The figures of one scorer. Calling it with group weights (groups, replicates) gives each per replicate."""

    def __init__(self, rows: Rows, probabilities: Floats, predicted: np.ndarray) -> None:
        self.rows, classes = rows, len(rows.classes)
        hot, group = np.eye(classes, dtype=bool)[rows.label], np.repeat(rows.group[:, None], classes, axis=1)

        def rank(columns: int | slice) -> Ranking:
            p, g, is_it = probabilities[:, columns], group[:, columns], hot[:, columns]
            return Ranking(Scored(p[is_it], g[is_it]), Scored(p[~is_it], g[~is_it]), rows.groups)

        def sums(cell: np.ndarray, cells: int, values: Floats | float = 1.0) -> csr_array:
            return csr_array((np.broadcast_to(values, cell.shape), (cell, rows.group)), shape=(cells, rows.groups))

        self.per_class, self.micro = [rank(index) for index in range(classes)], rank(slice(None))
        self.confusion = sums(rows.label * classes + predicted, classes**2)
        self.loss = sums(np.zeros_like(rows.label), 1, -np.log(probabilities[hot].clip(1e-15)))
        by_class = zip(probabilities.T, hot.T, strict=True)
        self.gaps = [sums(calibration_bins(p), CALIBRATION_BINS, p - y) for p, y in by_class]

    def of_probabilities(self, weights: Floats) -> dict[str, Floats]:
        """The two headline figures alone."""
        auc = np.mean([ranking.curve(weights).auc() for ranking in self.per_class], axis=0)
        return {"auc": auc, "log_loss": ratio((self.loss @ weights)[0], (self.confusion @ weights).sum(axis=0))}

    def __call__(self, weights: Floats) -> dict[str, Floats]:
        names, classes = self.rows.classes, len(self.rows.classes)
        confusion = (self.confusion @ weights).reshape(classes, classes, -1)
        true, said, right = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal().T
        total, curves = true.sum(axis=0), [ranking.curve(weights) for ranking in self.per_class]
        auc, recall, precision = np.array([curve.auc() for curve in curves]), ratio(right, true), ratio(right, said)
        distance = (np.subtract.outer(np.arange(classes), np.arange(classes)) ** 2)[..., None]
        by_chance = (distance * true[:, None] * said[None]).sum(axis=(0, 1)) / total

        # Each distinct probability of the worst class covers a stretch of the ranking. Ties share what the cut leaves.
        worst = curves[-1]
        before, width = worst.above + worst.positives.cumsum(axis=0) - worst.positives, worst.positives + worst.tied
        inside = ((RISKIEST * total - before) / np.maximum(width, 1e-12)).clip(0, 1)
        figures = {
            "auc": auc.mean(axis=0),
            "log_loss": (self.loss @ weights)[0] / total,
            "accuracy": right.sum(axis=0) / total,
            "balanced_accuracy": recall.mean(axis=0),
            "macro_f1": ratio(2 * right, np.where(true > 0, true + said, 0)).mean(axis=0),
            "micro_auc": self.micro.curve(weights).auc(),
            "quadratic_kappa": 1 - ratio((distance * confusion).sum(axis=(0, 1)), by_chance),
            "calibration_error": np.mean([np.abs(gaps @ weights).sum(axis=0) for gaps in self.gaps], axis=0) / total,
            "worst_in_riskiest_tenth": ratio((worst.positives * inside).sum(axis=0), true[-1]),
        }
        for kind, values in (("auc", auc), ("precision", precision), ("recall", recall)):
            figures |= {f"{kind}_{name}": value for name, value in zip(names, values, strict=True)}
        return figures

    def point(self) -> dict[str, float]:
        return {name: float(x[0]) for name, x in self(np.ones((self.rows.groups, 1))).items()}


def controls(rows: Rows) -> dict[str, Severity]:
    """Scorers that never look. They know these very rows' class shares, which can only flatter them."""
    count, rng = len(rows.label), np.random.default_rng(0)
    shares = np.bincount(rows.label, minlength=len(rows.classes)) / count
    noise = shares * rng.exponential(size=(count, len(shares)))
    return {
        "class_shares": Severity(rows, np.tile(shares, (count, 1)), np.full(count, shares.argmax())),
        "noise": Severity(rows, noise / noise.sum(axis=1, keepdims=True), rng.choice(len(shares), count, p=shares)),
    }


def _published(rows: Rows, probabilities: Floats) -> dict[str, float]:
    """The papers' table: of the likeliest class, averaged over classes, with 0 for one that is never said."""
    figures = Severity(rows, probabilities, probabilities.argmax(axis=1)).point()
    precision = float(np.mean(np.nan_to_num([figures[f"precision_{name}"] for name in rows.classes])))
    recall, f1 = figures["balanced_accuracy"], figures["macro_f1"]
    return {"accuracy": figures["accuracy"], "precision": precision, "recall": recall, "f1": f1}


def _reasons(rows: Rows, figures: dict[str, float | None]) -> dict[str, str]:
    absent = [name for index, name in enumerate(rows.classes) if index not in rows.label]
    lacking, unsaid = f"no row of the class {', '.join(absent)}", "the model never says this class"
    return {k: unsaid if k.startswith("precision_") else lacking for k, v in figures.items() if v is None}


def _intervals(model: Severity, groups: int, point: dict[str, float | None]) -> dict[str, list[float] | None]:
    intervals = bootstrap(model, groups)
    # Redrawing adds noise to every bin's gap, which only raises their mean size. So only the spread is kept.
    if (ends := intervals["calibration_error"]) and (error := point["calibration_error"]) is not None:
        half = (ends[1] - ends[0]) / 2
        intervals["calibration_error"] = [max(error - half, 0.0), error + half]
    return intervals


def score_table(table: pl.DataFrame) -> dict[str, Any]:
    """All of metrics.json but its provenance."""
    split = headline_split(table)
    by_split = {name: Rows(table.filter(split=name)) for name in sorted(set(table["split"]))}
    models = {name: Severity(rows, rows.probabilities, rows.predicted) for name, rows in by_split.items()}
    points, rows = {name: nulls(model.point()) for name, model in models.items()}, by_split[split]
    counts = {name: np.bincount(r.label, minlength=len(r.classes)).tolist() for name, r in by_split.items()}
    published = nulls(_published(rows, rows.probabilities))
    majority = nulls(_published(rows, np.tile(np.array(counts[split]) / len(rows.label), (len(rows.label), 1))))
    return head(split, points) | {
        "intervals": _intervals(models[split], rows.groups, points[split]),
        "controls": {name: nulls(control.point()) for name, control in controls(rows).items()},
        "paper": published | {"controls": {"class_shares": majority}},
        "undefined": {name: _reasons(by_split[name], points[name]) for name in points}
        | {"paper": _reasons(rows, published)},
        "counts": {
            name: {"rows": len(r.label), "groups": r.groups, "classes": dict(zip(r.classes, counts[name], strict=True))}
            for name, r in by_split.items()
        },
    }
