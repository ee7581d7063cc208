import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2
from sklearn.metrics import average_precision_score, f1_score, precision_score, recall_score, roc_auc_score

from roadrisk.metrics.anticipation import Anticipation, Frames, best_threshold
from roadrisk.metrics.anticipation_results import score_table
from roadrisk.metrics.intervals import bootstrap, poisson


def video(name, risk, accident=None, onset=None, start=0.0, sample=None, group=None):
    times = np.round(start + np.arange(len(risk)) / 5, 6)
    names = {"split": "test", "sample": sample or name, "video": name, "group": group or name}
    return pl.DataFrame(names | {"time_s": times, "risk": np.asarray(risk, float), "threshold": 0.5}).with_columns(
        accident_s=pl.lit(accident, pl.Float64), onset_s=pl.lit(onset, pl.Float64)
    )


def random_table(seed, videos=30):
    """Coarse scores, so that there are many ties."""
    rng, parts = np.random.default_rng(seed), []
    for i in range(videos):
        times = np.arange(rng.integers(15, 45)) / 5
        accident = round(rng.uniform(1, times[-1]), 2) if i % 3 else None
        onset = max(0, accident - rng.uniform(0.3, 3)) if accident and i % 2 else None
        rise = 0.4 * np.exp(-abs(times - accident)) if accident else 0
        parts.append(
            video(
                f"v{i:02d}", np.round(rng.random(len(times)) * 0.6 + rise, 1), accident, onset, group=f"g{i // 2:02d}"
            )
        )
    return pl.concat(parts)


def classes(table):
    """The definitions, written out again."""
    time, accident, onset = (table[name].to_numpy() for name in ("time_s", "accident_s", "onset_s"))
    lead = np.round(accident - time, 6)
    return lead, np.isnan(accident) | ((lead > 2) & (np.isnan(onset) | (time < onset)))


@pytest.mark.parametrize("seed", range(4))
def test_weighted_figures_equal_scikit_learn(seed):
    frames = Frames(random_table(seed))
    risk, (lead, normal) = frames.column("risk"), classes(frames.table)
    weights = np.random.default_rng(seed).integers(0, 4, frames.groups).astype(float)
    ours = {name: x[0] for name, x in Anticipation(frames, risk, 0.5)(weights[:, None]).items()}

    def theirs(metric, low, high, scores=risk, **options):
        positive = (lead > low) & (lead <= high)
        rows = positive | normal
        return metric(positive[rows], scores[rows], sample_weight=weights[frames.group][rows], **options)

    expected = {"auc": theirs(roc_auc_score, 0, 1), "ap": theirs(average_precision_score, 0, 1)}
    for name, metric in (("precision", precision_score), ("recall", recall_score), ("f1", f1_score)):
        expected[name] = theirs(metric, 0, 1, risk >= 0.5)
    areas = []
    for h in (0.5, 1.0, 1.5):
        expected |= {
            f"auc_{h}s": theirs(roc_auc_score, h, h + 0.5),
            f"ap_{h}s": theirs(average_precision_score, h, h + 0.5),
        }
        areas.append((2 * theirs(roc_auc_score, h, h + 0.5, max_fpr=0.1) - 1) * 0.95 + 0.05)  # Undo McClish's scale.
    expected["mauc"] = np.mean(areas)

    positive, w, time = (lead > 0) & (lead <= 1), weights[frames.group], frames.column("time_s")
    pairs = np.outer(w[positive], w[normal]) * (time[positive][:, None] == time[normal])
    wins = (np.sign(risk[positive][:, None] - risk[normal]) + 1) / 2
    expected["auc_matched"] = (pairs * wins).sum() / pairs.sum()
    assert {name: ours[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_lead_times_equal_a_loop(seed):
    table = random_table(seed)
    normal_risk = table["risk"].to_numpy()[classes(table)[1]]

    def mean_lead(threshold):
        leads = []
        for _, rows in table.drop_nulls("accident_s").group_by("sample"):
            accident, onset = rows["accident_s"][0], rows["onset_s"][0]
            start = accident - 2 if onset is None else onset
            alarms = [
                t
                for t, r in zip(rows["time_s"], rows["risk"], strict=True)
                if r >= threshold and start - 1e-9 <= t < accident
            ]
            leads.append(accident - alarms[0] if alarms else 0)
        return np.mean(leads)

    lowest = min(t for t in table["risk"].unique() if (normal_risk >= t).mean() <= 0.1)
    ours = score_table(table)["test"]
    assert (ours["lead_s"], ours["lead_s_at_10pct"]) == pytest.approx((mean_lead(0.5), mean_lead(lowest)))


def test_the_threshold_has_the_best_f1():
    frames = Frames(random_table(0))
    risk = frames.column("risk")
    best = Anticipation(frames, risk, best_threshold(frames, risk)).point()["f1"]
    assert best == max(Anticipation(frames, risk, t).point()["f1"] for t in np.unique(risk))


def test_a_clock_has_no_matched_skill_and_a_constant_none_at_all():
    starts = np.random.default_rng(0).integers(0, 200, 20) / 5
    table = pl.concat(
        video(str(i), [0.3] * 25, s + 4.5 - i % 3 if i % 2 else None, start=s) for i, s in enumerate(starts)
    )
    controls = score_table(table)["controls"]
    assert controls["position_in_sample"]["auc"] > 0.65
    assert controls["position_in_sample"]["auc_matched"] == 0.5
    assert (controls["constant"]["auc"], controls["constant"]["lead_s_at_10pct"]) == (0.5, 0)
    assert controls["constant"]["mauc"] == pytest.approx(0.05)


def test_false_alarms_count_episodes_and_each_frame_once():
    risk = np.zeros(300)
    risk[[10, 11, 12, 50]] = 1  # two alarms
    risk[100:160] = 1  # twelve seconds, which count three times
    whole = score_table(video("a", risk))
    windows = score_table(
        pl.concat(video("a", risk[i : i + 100], start=i / 5, sample=f"a{i}") for i in (0, 50, 100, 200))
    )
    for result in (whole, windows):
        assert (result["test"]["false_alarms_per_hour"], result["test"]["normal_hours"]) == pytest.approx((300, 1 / 60))
    assert whole["intervals"]["false_alarms_per_hour"] == pytest.approx(
        [chi2.ppf(0.025, 10) * 30, chi2.ppf(0.975, 12) * 30]
    )
    assert poisson(0, 1) == pytest.approx([0, 3.6889], abs=1e-4)


@pytest.mark.parametrize(
    "table",
    [video("a", [0.1] * 30), video("a", [0.9] * 5, 0.9, 0), video("a", [0.2])],
    ids=["no accident", "no normal driving", "one frame"],
)
def test_what_cannot_be_defined_is_null_with_a_reason(table):
    result = score_table(table)
    json.dumps(result, allow_nan=False)
    assert [result["test"][name] for name in ("auc", "ap", "auc_matched", "mauc", "precision", "kl")] == [None] * 6
    assert set(result["undefined"]["test"]) == {name for name, value in result["test"].items() if value is None}


def test_intervals_resample_groups_not_frames():
    table = random_table(1)
    repeated = pl.concat(table.with_columns(pl.col("sample") + f"-{copy}") for copy in range(5))
    assert score_table(repeated)["intervals"]["auc"] == pytest.approx(score_table(table)["intervals"]["auc"])


def test_the_bootstrap_of_a_mean_has_the_textbook_width():
    values = np.random.default_rng(0).normal(size=400)
    low, high = bootstrap(lambda weights: {"mean": values @ weights / 400}, 400)["mean"]
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)


def test_row_order_does_not_matter():
    table = random_table(2)
    assert score_table(table.sample(fraction=1, shuffle=True, seed=0)) == score_table(table)


@pytest.mark.parametrize("seed", range(3))
def test_figures_depend_on_the_order_of_scores_and_not_on_when_the_clock_started(seed, no_pictures):
    table = random_table(seed)
    changed = table.with_columns(pl.col("risk", "threshold") ** 3, pl.col("time_s", "accident_s", "onset_s") + 64)
    assert score_table(changed)["test"] == pytest.approx(score_table(table)["test"])
