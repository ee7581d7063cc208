"""CNN-XGBoost's parts and its baselines, each against an outside reference."""

import io
import itertools

import numpy as np
import polars as pl
import pytest
import torch
import xgboost
from sklearn import decomposition, ensemble, linear_model, metrics, model_selection, naive_bayes, preprocessing
from torch import nn

from roadrisk.analysis.explain.shapley import PermutationShap, attribute
from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.preprocessing import Preprocessing, smote
from roadrisk.datamodules.tabular.readers.simulated_table import SimulatedTable
from roadrisk.datamodules.tabular.records import Variable
from roadrisk.datamodules.tabular.spec import TableSpec
from roadrisk.lightning_modules import find_model
from roadrisk.lightning_modules.baselines.naive_bayes import VARIANCE_FLOOR
from roadrisk.lightning_modules.cnn_xgboost.kernels import mape
from roadrisk.lightning_modules.cnn_xgboost.network import extractor
from roadrisk.lightning_modules.cnn_xgboost.pca import Components
from roadrisk.lightning_modules.severity.cost import cost
from roadrisk.lightning_modules.severity.training_rows import TrainingRows
from roadrisk.lightning_modules.severity.xgboost_network import parameters, search_grid
from tests import models

RECORDS = SimulatedTable(rows=500).read()
SMALL = {
    "cnn-xgboost": {"n_estimators": 6, "dense_units": 16},
    "xgboost": {"n_estimators": 6, "stop_rounds": None},
    "ensemble": {"n_estimators": 6, "bags": 2, "width": 8},
    "random-forest": {"n_estimators": 6},
    **{name: {} for name in ("decision-tree", "naive-bayes", "logistic", "mlp")},
}


def fitted(name, rows=RECORDS.rows, variables=RECORDS.variables, **options):
    """A model after its stages, without gradient descent; and its given."""
    keep_missing = find_model(name).TAKES_MISSING
    classes = [str(index) for index in range(rows["label"].max() + 1)]
    spec = TableSpec(classes, Preprocessing.fit(rows, variables, "rank", keep_missing))
    torch.manual_seed(0)
    module = models.build(name, SMALL[name] | options, spec)
    module.rebalanced(train := module.labelled(rows), 0)
    given = TrainingRows(train, rows["group"], train, train, train.x, 64, 0)
    module.prepare(given)
    module.held_out = module.finish(given)
    module.finished = True
    return module.eval(), given


@pytest.mark.parametrize("name", ["xgboost", "ensemble", "decision-tree", "logistic", "naive-bayes", "mlp"])
def test_an_unknown_category_scores_as_the_mean_of_the_known(name):
    rng = np.random.default_rng(0)
    vehicle = rng.choice(["car", "motorcycle"], 300, p=[0.8, 0.2])
    label = (rng.random(300) < np.where(vehicle == "car", 0.15, 0.8)).astype(int)
    vehicle = pl.Series(vehicle).scatter(0, None)  # One empty cell teaches nothing.
    rows = pl.DataFrame(
        {"vehicle": vehicle, "speed": rng.random(300), "label": label, "group": np.arange(300).astype(str)}
    )
    module, _ = fitted(name, rows, [Variable("vehicle", "", ()), Variable("speed", "")])
    new = pl.DataFrame({"vehicle": ["car", "motorcycle", "motorbike", None], "speed": 0.5})
    car, motorcycle, *unknown = module.score(module.inputs.preprocessing.apply(new))[:, 1]
    share = (vehicle == "car").mean()
    assert car != motorcycle and unknown == pytest.approx([share * car + (1 - share) * motorcycle] * 2, abs=1e-5)


def numbers(width, classes):
    rng = np.random.default_rng(width)
    columns = {f"x{i}": rng.normal(size=80) if i != 1 else np.ones(80) for i in range(width)}
    rows = pl.DataFrame(columns | {"label": np.arange(80) % classes, "group": [str(i) for i in range(80)]})
    return rows, [Variable(name, name) for name in columns]


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize(("width", "classes"), [(1, 2), (3, 5), (200, 3)])
def test_any_shape_survives_a_checkpoint_and_rows_are_scored_alone(name, width, classes):
    module, given = fitted(name, *numbers(width, classes))
    module.on_save_checkpoint(checkpoint := {"state_dict": module.state_dict()})
    torch.save(checkpoint, file := io.BytesIO())
    again = type(module).from_checkpoint(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    p = module.score(given.train.x)
    assert p.shape == (80, classes) and np.allclose(p.sum(axis=1), 1) and p.min() > 0
    assert np.allclose(np.concatenate([again.score(row[None]) for row in given.train.x[:8]]), p[:8], atol=1e-6)


def test_the_cnn_has_the_paper_s_lengths_and_loses_no_input():
    x, lengths = torch.rand(4, 14), []
    for layer in extractor(14, 3, 256, 0.3):
        x = layer(x)
        lengths += [x.shape[-1]] if isinstance(layer, nn.Conv1d | nn.MaxPool1d) else []
    assert (lengths, x.shape) == ([12, 6, 4, 2], (4, 256))
    for width in range(1, 16):
        for kernel in (2, 3, 5, [3, 5], [5, 3]):
            x = torch.randn(8, width, requires_grad=True)
            extractor(width, kernel, 8, 0).eval()(x).sum().backward()
            assert x.grad.any(dim=0).all(), (width, kernel)


def test_pca_equals_scikit_learn_s_of_standardised_columns():
    x = np.random.default_rng(0).normal(size=(300, 9)) @ np.random.default_rng(1).normal(size=(9, 9))
    standard = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    reference, pca = decomposition.PCA(0.85).fit(standard), Components.fit(np.column_stack([x, np.ones(300)]), 0.85)
    weight, bias = pca.projection(None)
    assert pca.kept == reference.n_components_ and pca.eigenvalues.sum() == pytest.approx(9)
    assert np.allclose(pca.shares[: pca.kept], reference.explained_variance_ratio_)
    assert np.allclose(x @ weight[:, :9].T + bias, reference.transform(standard))
    scores = np.average(np.abs(reference.components_), axis=0, weights=reference.explained_variance_)
    assert np.allclose(pca.composite, [*scores, 0]) and pca.ranking == [*np.argsort(-scores), 9]
    assert Components.fit(np.ones((5, 3)), 0.85).kept == 1


def test_the_ranking_gives_the_cnn_its_top_variables():
    module, given = fitted("cnn-xgboost", reduction="ranking", variance=0.5)
    pca, names = module.findings["pca"], [variable.name for variable in RECORDS.variables]
    top = [names.index(row["variable"]) for row in pca["ranking"] if row["used"]]
    assert len(top) == pca["kept"] < len(names)
    assert np.array_equal(module.network.reduction(torch.tensor(given.train.x)), given.train.x[:, top])


def test_mape_numbers_the_classes_from_one():
    label, said = np.array([0, 0, 1, 3]), np.array([0, 2, 0, 3])
    assert mape(label, said) == pytest.approx(100 * metrics.mean_absolute_percentage_error(label + 1, said + 1))


def test_the_grid_search_equals_scikit_learn_s():
    given = fitted("xgboost")[1]
    rows, folds, grid = given.train, given.folds(3), {"n_estimators": [2, 7], "max_depth": [1, 3]}
    found = search_grid(parameters(3, 0, given.device, 256) | {"n_estimators": 1}, grid, rows, folds)
    splits = [(np.flatnonzero(~held), np.flatnonzero(held)) for held in folds]
    scoring = {"scoring": ["accuracy", "neg_log_loss"], "refit": False, "cv": splits}
    search = model_selection.GridSearchCV(xgboost.XGBClassifier(n_jobs=1), grid, **scoring).fit(rows.x, rows.label)
    assert [{name: row[name] for name in grid} for row in found] == search.cv_results_["params"]
    assert np.allclose([row["accuracy"] for row in found], search.cv_results_["mean_test_accuracy"])
    assert np.allclose([-row["log_loss"] for row in found], search.cv_results_["mean_test_neg_log_loss"], atol=1e-5)


def test_a_search_keeps_each_crash_in_one_fold():
    given = fitted("logistic", RECORDS.rows.with_columns(group=(pl.int_range(500) // 3).cast(pl.String)))[1]
    folds = given.folds(5)
    assert (np.sum(folds, axis=0) == 1).all()
    assert sum(given.units.filter(held).n_unique() for held in folds) == given.units.n_unique()


def test_xgboost_follows_the_run_s_device():
    expected = "cuda:1" if xgboost.build_info()["USE_CUDA"] else "cpu"
    assert [parameters(2, 0, torch.device(name), 32)["device"] for name in ("cuda:1", "mps")] == [expected, "cpu"]


@pytest.mark.parametrize("classes", [2, 3])
def test_boosted_trees_equal_xgboost_s_and_count_their_cost(classes):
    rows = RECORDS.rows.with_columns(pl.col("label").clip(0, classes - 1))
    module, given = fitted("xgboost", rows, max_depth=1, gamma=0, reg_alpha=0, min_child_weight=0)
    reference = xgboost.XGBClassifier(**module.settings, random_state=0).fit(given.train.x, given.train.label)
    assert np.allclose(module.score(given.train.x), reference.predict_proba(given.train.x), atol=1e-6)
    stumps = 6 * (1 if classes == 2 else classes)
    assert (
        cost(module, rows).items() >= {"trees": stumps, "parameters": 3 * stumps, "flops_per_row": 2 * stumps}.items()
    )
    with pytest.raises(UserError, match="damaged"):
        module.network.set_extra_state(module.network.get_extra_state()[:-40])


def test_the_forest_s_arrays_reach_scikit_learn_s_leaves():
    module, given = fitted("random-forest", min_leaf=2)
    x, forest = given.train.x, module.network
    reference = ensemble.RandomForestClassifier(6, **module.limits, random_state=0).fit(x, given.train.label)
    assert np.isnan(x).any() and np.array_equal(forest.leaves(x).T - forest.arrays["roots"], reference.apply(x))
    comparisons = reference.decision_path(x)[0].sum() / len(x) - 6
    assert cost(module, RECORDS.rows)["flops_per_row"] == round(comparisons) + 6 * 3
    module = fitted("random-forest", min_leaf=80)[0]
    reference.set_params(**module.limits).fit(x, given.train.label)
    assert np.allclose(module.score(x), reference.predict_proba(x), atol=1 / 81)


@pytest.mark.parametrize("name", ["xgboost", "random-forest", "decision-tree", "ensemble"])
def test_trees_learn_from_a_value_being_missing(name):
    age = pl.Series([None, 30, 30, 20, 40, 30] * 50)  # The median would hide it.
    rows = pl.DataFrame({"age": age, "label": age.is_null().cast(int), "group": [str(i) for i in range(300)]})
    module, given = fitted(name, rows, [Variable("age", "Age")], **({"learning_rate": 1} if name == "xgboost" else {}))
    assert np.array_equal(module.score(given.train.x).argmax(axis=1), given.train.label)


def test_smote_keeps_missing_values_missing():
    train = fitted("xgboost")[1].train
    x, label = smote(train.x, train.label, [v.categories is not None for v in RECORDS.variables], 0)
    assert np.array_equal(x[:500], train.x, equal_nan=True) and len(set(np.bincount(label))) == 1
    assert np.array_equal(np.isnan(x[500:]).any(axis=0), np.isnan(train.x).any(axis=0))


@pytest.mark.parametrize("classes", [2, 3])
def test_linear_models_equal_scikit_learn_s(classes):
    rows = RECORDS.rows.with_columns(pl.col("label").clip(0, classes - 1))
    names = rows.select(v.name for v in RECORDS.variables if v.categories).to_numpy()
    module, given = fitted("logistic", rows, rebalance="weights")
    x, label = given.train.x, given.train.label
    amounts = 2 * x[:, :4].astype(float) - 1
    design = np.hstack([amounts, preprocessing.OneHotEncoder(sparse_output=False).fit_transform(names)])
    reference = linear_model.LogisticRegression(C=0.1, class_weight="balanced").fit(design, label)
    assert np.allclose(module.score(x), reference.predict_proba(design), atol=1e-3)

    codes = preprocessing.OrdinalEncoder().fit_transform(names)
    gaussian = naive_bayes.GaussianNB(var_smoothing=VARIANCE_FLOOR / amounts.var(axis=0).max()).fit(amounts, label)
    joint = naive_bayes.CategoricalNB(fit_prior=False).fit(codes, label).predict_proba(codes)
    joint *= gaussian.predict_proba(amounts)
    assert np.allclose(fitted("naive-bayes", rows)[0].score(x), joint / joint.sum(axis=1, keepdims=True), atol=1e-5)


def test_one_order_there_and_back_gives_shapley_values_of_pairs():
    def model(x):
        return np.column_stack([x[:, 0] * x[:, 1] + np.isnan(x[:, 2]) * x[:, 0], np.sin(x[:, 3]) * x[:, 1]])

    row, background = np.array([2, 3, np.nan, 1]), np.array([[1, 3, 0, 5], [0, 1, np.nan, 1], [2, 2, 2, 2]])
    exact = np.zeros((4, 2))
    for order in itertools.permutations(range(4)):
        means = [model(np.where(np.isin(range(4), order[:n]), row, background)).mean(axis=0) for n in range(5)]
        exact[list(order)] += np.diff(means, axis=0) / 24
    assert all(np.allclose(PermutationShap(model, background, seed)(row), exact) for seed in range(4))


@pytest.mark.parametrize("name", SMALL)
def test_attributions_add_up(name):
    module, given = fitted(name)
    found = attribute(module, given.train.x[:6], given.train.x[100:110], "permutation", 0)
    assert found.values.any() and found.miss < 1e-3
