import numpy as np
import polars as pl
import pytest
from scipy.stats import pearsonr, spearmanr

from roadrisk.analysis.explain.report import representative
from roadrisk.datamodules.tabular.partition import split_rows
from roadrisk.datamodules.tabular.preprocessing import Preprocessing, screen, smote, strongest, unseen_in
from roadrisk.datamodules.tabular.readers.simulated_table import RISK, SimulatedTable
from roadrisk.datamodules.tabular.records import Variable

RECORDS = SimulatedTable().read()


def test_a_crash_is_in_one_split_and_the_latest_years_can_be_the_test():
    records = SimulatedTable(rows=1000).read()
    records.rows = records.rows.with_columns(group=pl.int_range(pl.len()).floordiv(4).cast(pl.String))
    for splits in split_rows(records, SimulatedTable(), 0) + split_rows(records, SimulatedTable(), 0, folds=3):
        assert (
            sum(rows["group"].n_unique() for rows in splits.values()) == 250 and sum(map(len, splits.values())) == 1000
        )
    (splits,) = split_rows(RECORDS, SimulatedTable(split="year", test_fraction=0.4), 0)
    assert (
        set(splits["test"]["year"]) == {2019, 2020}
        and max(splits["train"]["year"].max(), splits["val"]["year"].max()) == 2018
    )


@pytest.mark.parametrize("rarest", [8, 24, 50, 100])
def test_the_share_of_validation_does_not_move_the_test_rows(rarest):
    records = SimulatedTable(rows=400).read()
    records.rows = records.rows.with_columns(label=pl.Series(np.repeat([0, 1, 2], [250 - rarest, 150, rarest])))
    few, many = (split_rows(records, SimulatedTable(val_fraction=share), 0)[0] for share in (0.05, 0.15))
    assert few["test"].equals(many["test"]) and few["val"]["label"].n_unique() == 3


def test_missing_unseen_constant_and_out_of_range_values():
    variables = [
        Variable("age", ""),
        Variable("flat", ""),
        Variable("void", ""),
        Variable("light", "", ("day", "dusk", "night", "fog")),
    ]
    train = pl.DataFrame(
        {
            "age": [20, 30, 60, None],
            "flat": 7,
            "void": None,
            "light": ["night", "day", "day", None],
            "label": [2, 0, 0, 1],
        }
    )
    new = pl.DataFrame(
        {"age": [10, 40, 90, None], "flat": [1, 7, 9, None], "void": 3, "light": ["day", "night", None, "fog"]}
    )
    fitted = Preprocessing.from_plain(Preprocessing.fit(train, variables, "range").plain())
    assert fitted.apply(new).T.tolist() == [[0, 0.5, 1, 0.25], [0] * 4, [0] * 4, [0, 0.5, 1, 0.25]]
    assert unseen_in(fitted.columns, new).to_list() == [None, None, None, "light"]
    ranked = Preprocessing.fit(train, variables, "rank")
    assert ranked.apply(train)[:, 0].tolist() == [0, 0.5, 1, 0.5] and ranked.columns[3].values == [
        "day",
        "Missing",
        "night",
    ]


def test_screening_equals_scipy_and_finds_the_rule():
    screening = screen(RECORDS.rows, RECORDS.variables)
    row, pair = (
        screening.filter(variable="speed_limit").row(0, named=True),
        (RECORDS.rows["speed_limit"], RECORDS.rows["label"]),
    )
    assert (row["pearson"], row["spearman"]) == pytest.approx((pearsonr(*pair)[0], spearmanr(*pair)[0]))
    assert all(strongest(screening, by, 5) == set(RISK) for by in ("pearson", "spearman", "mutual_information"))


def test_smote_balances_and_keeps_categories_whole():
    rows = RECORDS.rows.head(500)
    preprocessing = Preprocessing.fit(rows, RECORDS.variables, "rank")
    x, kinds = preprocessing.apply(rows), [column.is_category for column in preprocessing.columns]
    more, label = smote(x, rows["label"].to_numpy(), kinds, 0)
    assert len(set(np.bincount(label))) == 1 and np.array_equal(more[:500], x)
    assert [set(new) <= set(old) for new, old in zip(more.T, x.T, strict=True)] == kinds


def test_a_representative_sample_is_nearer_to_its_pool_than_chance():
    preprocessing = Preprocessing.fit(RECORDS.rows, RECORDS.variables, "rank")
    pool = preprocessing.apply(RECORDS.rows)
    samples = [representative(RECORDS.rows, preprocessing, 48, seed) for seed in range(2)]
    for sample in samples:
        errors = (preprocessing.apply(sample).mean(axis=0) - pool.mean(axis=0)) / (pool.std(axis=0) / 48**0.5)
        assert sample["id"].n_unique() == 48 and np.abs(errors).max() < 0.75  # By chance, about 2.
    assert len(samples[0].join(samples[1], "id")) < 24
    assert len(representative(RECORDS.rows.head(5), preprocessing, 48, 0)) == 5
