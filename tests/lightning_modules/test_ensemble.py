"""The ensemble's parts. What it shares with every severity model is in test_boosting.py."""

import numpy as np
import polars as pl
import pytest
import torch
from scipy.special import expit, log_softmax, softmax
from sklearn.metrics import log_loss, roc_auc_score

from roadrisk.datamodules.tabular.records import Variable
from roadrisk.lightning_modules.ensemble.network import fit_weights
from roadrisk.lightning_modules.ensemble.steps import base_odds, log_probabilities
from tests.lightning_modules.test_boosting import fitted

WHOLE = {"bags": 3, "n_estimators": 1000, "width": 16}


def table(label, **columns):
    return pl.DataFrame(columns | {"label": label, "group": [str(i) for i in range(len(label))]})


def test_steps_make_a_distribution_and_their_base_gives_the_class_shares():
    steps = np.array([0.3, -1.0, 2.0])
    a, b, c = expit(steps)
    assert np.allclose(
        log_probabilities(torch.tensor(steps)[None]).exp(), [1 - a, a - a * b, a * b * (1 - c), a * b * c]
    )
    base = torch.tensor(base_odds(np.repeat([0, 1, 3], [50, 30, 18]), 4))
    assert np.allclose(log_probabilities(base[None]).exp(), [0.505, 0.305, 0.005, 0.185])


def test_the_blend_finds_the_member_that_made_the_labels():
    rng = np.random.default_rng(0)
    log_p = log_softmax(rng.normal(size=(5000, 4, 3)), axis=1)
    label = (log_p[..., 1] + rng.gumbel(size=(5000, 4))).argmax(axis=1)
    weights = fit_weights(log_p, label)
    assert weights == pytest.approx([0, 1, 0], abs=0.06) and weights.min() >= 0


def test_each_member_comes_near_the_true_probabilities_of_new_rows():
    rng = np.random.default_rng(0)
    speed, age, belt = rng.uniform(size=6000), rng.uniform(size=6000), rng.random(6000) < 0.7
    risk = 3 * speed + 8 * (age - 0.5) ** 2 + 2 * speed * ~belt
    truth = -np.diff(expit(risk[:, None] - [1.5, 3.5, 5.5]), prepend=1, append=0)
    label = (np.log(truth) + rng.gumbel(size=truth.shape)).argmax(axis=1)
    rows = table(label, speed=speed, age=age, belt=np.where(belt, "yes", "no"))
    module, _ = fitted(
        "ensemble", rows[:3000], [Variable("speed", ""), Variable("age", ""), Variable("belt", "", ())], **WHOLE
    )
    x = module.inputs.preprocessing.apply(rows[3000:])
    best, worst = (log_loss(label[3000:], p) for p in (truth[3000:], np.tile(truth.mean(axis=0), (3000, 1))))
    members = module.network.bags[0](torch.tensor(x)).detach().double().softmax(dim=1).unbind(dim=-1)
    assert max(log_loss(label[3000:], p) for p in members) < best + 0.2 * (worst - best)
    assert log_loss(label[3000:], module.score(x)) < best + 0.1 * (worst - best)


def test_held_out_rows_show_no_skill_where_there_is_none():
    """The preprocessing puts these categories in the order of their few labels, which alone gives an AUC of 0.75."""
    rng = np.random.default_rng(0)
    streets = {f"street_{i}": rng.integers(0, 45, 400).astype(str) for i in range(3)}
    rows = table(rng.integers(0, 2, 400), **streets)
    module, given = fitted("ensemble", rows, [Variable(name, name, ()) for name in streets], **WHOLE)
    assert roc_auc_score(given.train.label, given.train.x.sum(axis=1)) > 0.75
    assert roc_auc_score(module.held_out.label, softmax(module.held_out.x, axis=1)[:, 1]) < 0.6


def test_a_seed_gives_one_model_on_any_number_of_cores(monkeypatch):
    states = []
    for cores in (1, 3):
        monkeypatch.setattr("roadrisk.core.console.cores", lambda cores=cores: cores)
        states.append(fitted("ensemble")[0].network.state_dict())
    torch.testing.assert_close(*states, atol=0, rtol=0)
