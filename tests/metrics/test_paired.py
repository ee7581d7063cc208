import numpy as np
import pytest
from scipy import stats

from roadrisk.metrics.intervals import holm, paired_test, redraw
from roadrisk.metrics.ranking import Ranking, Scored


def mean_of(values):
    return lambda weights: {"mean": values @ weights / weights.sum(axis=0)}


def difference(first, second, groups):
    return paired_test(redraw(first, groups)["mean"], redraw(second, groups)["mean"], groups)


def test_one_seed_agrees_with_a_paired_t_test_over_the_groups():
    rng = np.random.default_rng(0)
    first = rng.normal(size=60)
    second = first + rng.normal(0.1, 0.4, 60)
    found = difference(mean_of(first), mean_of(second), 60)
    reference = stats.ttest_rel(first, second)
    assert found.mean == pytest.approx((first - second).mean())
    assert (found.low, found.high) == pytest.approx(tuple(reference.confidence_interval()), abs=0.01)
    assert np.log(found.p) == pytest.approx(np.log(reference.pvalue), rel=0.15)


def test_without_sampling_noise_it_is_the_t_test_over_seeds():
    gaps = np.array([0.02, 0.05, 0.03, 0.06])
    found = paired_test(np.tile(gaps[:, None], 11), np.zeros((4, 11)), 100)
    assert found.p == pytest.approx(stats.ttest_1samp(gaps, 0).pvalue)


def test_a_scorer_does_not_differ_from_itself_and_an_undefined_figure_is_not_tested():
    scorer = mean_of(np.arange(9.0))
    assert difference(scorer, scorer, 9).p == 1
    assert difference(scorer, mean_of(np.full(9, np.nan)), 9) is None


def test_holm_steps_down():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.9]) == [1, 1]
    assert holm([]) == []


def findings(trials, groups, seeds, share, luck, gain=0.0):
    """How often our test, and a t-test over the seeds, find that two recipes differ in AUC.

    Each group has a positive and a negative. A recipe has quirks on particular groups that every seed repeats,
    and a run's skill varies by `luck`. Each seed tests on its own `share` of the groups.
    """
    rng, found = np.random.default_rng(1), []
    for _ in range(trials):
        truth, quirks, draws = rng.normal(size=(2, groups)), rng.normal(0, 0.5, (2, 2, groups)), [[], []]
        for _ in range(seeds):
            own = np.sort(rng.permutation(groups)[: round(share * groups)])
            for recipe in (0, 1):
                scores = (truth + quirks[recipe] + rng.normal(0, 0.15, (2, groups)))[:, own]
                skill, index = 1 + rng.normal(0, luck) + gain * recipe, np.arange(len(own))
                ranking = Ranking(Scored(scores[0] + skill, index), Scored(scores[1], index), len(own))
                draws[recipe].append(redraw(lambda w, r=ranking: {"auc": r.curve(w).auc()}, groups, own)["auc"])
        first, second = np.array(draws)
        naive = stats.ttest_rel(first[:, 0], second[:, 0]).pvalue if seeds > 3 else np.nan
        found.append([paired_test(first, second, round(share * groups)).p < 0.05, naive < 0.05])
    return np.mean(found, axis=0)


@pytest.fixture
def few_draws(monkeypatch):
    monkeypatch.setattr("roadrisk.metrics.intervals.PAIRED_REPLICATES", 50)


def test_false_findings_stay_rare_where_a_t_test_over_seeds_makes_many(few_draws):
    ours, naive = findings(100, groups=40, seeds=4, share=1, luck=0.02)
    assert ours <= 0.08 < 0.3 < naive


@pytest.mark.parametrize(("seeds", "share", "luck"), [(1, 0.3, 0), (2, 1, 0.5), (3, 0.3, 0.1)])
def test_false_findings_stay_rare(few_draws, seeds, share, luck):
    assert findings(150, 40, seeds, share, luck)[0] <= 0.08


def test_a_real_difference_is_found(few_draws):
    assert findings(20, groups=200, seeds=4, share=0.5, luck=0.05, gain=0.6)[0] >= 0.9
