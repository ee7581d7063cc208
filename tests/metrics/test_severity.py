import json

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

from roadrisk.metrics.calibration import fit_calibration, fit_rule
from roadrisk.metrics.severity import Rows, Severity, score_table

CLASSES = np.array(["slight", "serious", "fatal"])


def draw(seed, count=400):
    """Logits with many ties, and labels that they are calibrated for."""
    rng = np.random.default_rng(seed)
    logits = rng.integers(-1, 2, (count, 3)) + np.array([2.0, 0.5, -1.0])
    return logits, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def table_of(p, label, predicted):
    names = {
        "split": "test",
        "id": [f"{i:04d}" for i in range(len(p))],
        "group": [f"{i // 2:04d}" for i in range(len(p))],
    }
    return pl.DataFrame(
        names
        | {"label": CLASSES[label], "predicted": CLASSES[predicted]}
        | {f"p_{c}": p[:, i] for i, c in enumerate(CLASSES)}
    )


@pytest.mark.parametrize("seed", range(3))
def test_weighted_figures_equal_scikit_learn(seed):
    logits, y = draw(seed)
    p = softmax(logits, axis=1)
    said = (p * [1, 2, 6]).argmax(axis=1)
    rows = Rows(table_of(p, y, said))
    weights = np.random.default_rng(seed).integers(0, 4, rows.groups).astype(float)
    ours, w = (
        {k: v[0] for k, v in Severity(rows, p, said)(weights[:, None]).items()},
        {"sample_weight": weights[rows.group]},
    )
    expected = {
        "auc": sk.roc_auc_score(y, p, multi_class="ovr", **w),
        "micro_auc": sk.roc_auc_score(y, p, multi_class="ovr", average="micro", **w),
        "log_loss": sk.log_loss(y, p, **w),
        "accuracy": sk.accuracy_score(y, said, **w),
        "balanced_accuracy": sk.balanced_accuracy_score(y, said, **w),
        "macro_f1": sk.f1_score(y, said, average="macro", **w),
        "quadratic_kappa": sk.cohen_kappa_score(y, said, weights="quadratic", **w),
        "precision_serious": sk.precision_score(y, said, average=None, **w)[1],
        "recall_fatal": sk.recall_score(y, said, average=None, **w)[2],
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected)


def test_the_riskiest_tenth_and_the_controls():
    fatal = np.linspace(0.5, 0.01, 100)
    label = np.where(np.isin(np.arange(100), [0, 4, 9, 10, 70]), 2, np.arange(100) % 4 == 1)
    result = score_table(table_of(np.column_stack([0.7 - fatal, np.full(100, 0.3), fatal]), label, np.zeros(100, int)))
    control, shares = result["controls"]["class_shares"], np.bincount(label) / 100
    assert result["test"]["worst_in_riskiest_tenth"] == pytest.approx(3 / 5)
    names = ("auc", "accuracy", "log_loss", "worst_in_riskiest_tenth", "calibration_error", "quadratic_kappa")
    assert [control[name] for name in names] == pytest.approx([0.5, shares[0], -(shares @ np.log(shares)), 0.1, 0, 0])
    assert result["test"]["precision_fatal"] is None and "never says" in result["undefined"]["test"]["precision_fatal"]


@pytest.mark.parametrize("seed", range(3))
def test_the_calibration_error_lies_within_its_interval(seed):
    logits = np.random.default_rng(seed).normal(size=(400, 3))
    y = (logits + np.random.default_rng(9).gumbel(size=logits.shape)).argmax(axis=1)
    result = score_table(table_of(softmax(logits, axis=1), y, y))
    assert np.mean(result["intervals"]["calibration_error"]) == pytest.approx(result["test"]["calibration_error"])


def test_an_absent_class_gives_null_and_not_zero():
    logits, y = draw(0)
    result = score_table(table_of(softmax(logits, axis=1), y.clip(0, 1), y))
    json.dumps(result, allow_nan=False)
    assert result["test"]["auc"] is None and result["undefined"]["test"]["auc"] == "no row of the class fatal"
    assert result["test"]["auc_slight"] > 0.6


def test_calibration_undoes_overconfidence_and_rebalancing():
    logits, y = draw(0, 20_000)
    distorted = 3 * logits + [0, 4, 9]
    scale, offsets = fit_calibration(distorted, y)
    p = softmax(distorted * scale + offsets, axis=1)
    assert scale == pytest.approx(1 / 3, abs=0.02) and p.mean(axis=0) == pytest.approx(
        np.bincount(y) / len(y), abs=1e-3
    )

    def error(p):
        return Severity(Rows(table_of(p[:5000], y[:5000], y[:5000])), p[:5000], y[:5000]).point()["calibration_error"]

    assert error(p) < 0.02 < 0.1 < error(softmax(distorted, axis=1))
    said = (p * fit_rule(p, y)).argmax(axis=1)
    assert (
        2 in said and sk.f1_score(y, said, average="macro") > sk.f1_score(y, p.argmax(axis=1), average="macro") + 0.05
    )
