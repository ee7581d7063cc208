import numpy as np
import pytest
import torch
from torch import nn

from roadrisk.analysis.explain.shapley import DeepShap, attribute
from roadrisk.datamodules.tabular.preprocessing import Preprocessing
from roadrisk.datamodules.tabular.readers.simulated_table import SimulatedTable
from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules.severity.fields import FieldImage
from tests import models

RECORDS = SimulatedTable(rows=200).read()
SPEC = TableSpec(list(RECORDS.classes), Preprocessing.fit(RECORDS.rows, RECORDS.variables, "rank"))
X = SPEC.preprocessing.apply(RECORDS.rows)
MODELS = [
    ("mobilenet-transformer", {"zero_residuals": False}),
    ("mobilenet-transformer", {"zero_residuals": False, "pre_norm": False, "tokens": "cells", "encoding": "gadf"}),
    ("mobilenet-transformer", {"zero_residuals": False, "layers": 0}),
    *((name, {}) for name in ("cnn", "transformer", "lstm", "lstm-transformer")),
]


def build(name, options):
    torch.manual_seed(0)
    module = models.build(name, options, SPEC)
    for part in module.modules():  # One pass then sets the statistics, so that every layer is alive.
        if isinstance(part, nn.BatchNorm2d):
            part.momentum = 1.0
    module.network(torch.tensor(X[:64])).square().sum().backward()
    return module.eval()


def test_fields_equal_pyts():
    from pyts.image import GramianAngularField, MarkovTransitionField, RecurrencePlot

    x = X[:6].astype(float)
    references = {
        "gasf": GramianAngularField(sample_range=None, method="summation"),
        "gadf": GramianAngularField(sample_range=None, method="difference"),
        "recurrence": RecurrencePlot(),
        "markov": MarkovTransitionField(strategy="uniform"),
    }
    for encoding, reference in references.items():
        expected = reference.transform(x)
        assert np.allclose(FieldImage(encoding, 10, 10)(torch.tensor(x))[:, 0], expected)
        assert np.allclose(FieldImage(encoding, 10, 600)(torch.tensor(x))[:, 0], np.kron(expected, np.ones((60, 60))))


@pytest.mark.parametrize(("name", "options"), MODELS, ids=str)
def test_every_parameter_trains_and_rows_are_scored_alone(name, options):
    module = build(name, options)
    assert [key for key, p in module.named_parameters() if p.grad is None or not p.grad.any()] == []
    with torch.no_grad():
        torch.testing.assert_close(module(torch.tensor(X[:9]))[:2], module(torch.tensor(X[:2])), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("name", "options"), MODELS, ids=str)
def test_attributions_add_up_without_rescaling(name, options):
    module = build(name, options).requires_grad_(False)
    module.scale, module.offsets = 0.7, [1.0, 0.0, -1.0]
    values = attribute(module, X[:4], X[100:106], "deep" if module.deep_shap else "permutation", 0).values
    change = (module(torch.tensor(X[:4])) - module(torch.tensor(X[100:106])).mean(dim=0)).numpy()
    assert np.abs(values.sum(axis=1) - change).max() < 0.005 * np.abs(change).max()


def test_deep_shap_equals_shap_s_where_that_has_rules():
    import shap

    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 8), nn.ReLU(), nn.Linear(8, 3))
    x, background = torch.tensor(X[:1]), torch.tensor(X[100:120])
    ours = DeepShap(network, background)(x[0])
    assert np.allclose(ours, shap.DeepExplainer(network, background).shap_values(x)[0], atol=1e-6)


def test_a_product_is_shared_as_shapley_shares_it():
    values = DeepShap(lambda x: x[:, :1] * x[:, 1:2], torch.tensor([[1.0, 2.0, 0.0]]))(torch.tensor([3.0, 6.0, 9.0]))
    assert values[:, 0].tolist() == [(3 - 1) * (2 + 6) / 2, (6 - 2) * (1 + 3) / 2, 0]
