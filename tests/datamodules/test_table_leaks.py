import re

import numpy as np
import polars as pl

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.readers.table import Table
from tests.crash_tables import export

ROWS = export()
NASS = {"target": "injSeverity", "classes": "0,1+2,3,4"}


def leaking(read, *given, **options):
    try:
        read(*given, **options)
    except UserError as error:
        assert "away" in str(error)
        return set(re.findall(r"^  (.+?): .*\d+ of [\d,]+ rows", str(error), re.M))
    return set()


def test_leaks_of_each_kind(read):
    rows, rng = export(3000), np.random.default_rng(0)
    severity, noise = pl.col("severity"), pl.Series(rng.random(3000))
    leaks = {
        "code": severity.replace_strict({"slight": 70, "serious": 3, "fatal": 15}),
        "noisy": pl.when(noise > 0.03).then(severity).otherwise(pl.lit("slight")),
        "cost": severity.replace_strict({"slight": 1e3, "serious": 1e4, "fatal": 1e6}) * (1 + noise),
        "nights": pl.when(severity != "slight").then(noise * 30),
        "inquest": pl.when(severity == "fatal").then("date"),
        "coroner": (severity == "fatal") & (noise > 0.3),
    }
    rows = rows.with_columns(**leaks)
    assert leaking(read, rows) == leaking(read, rows, classes="slight,serious+fatal") == set(leaks)
    assert leaking(read, rows.head(300)) >= set(leaks) - {"coroner"}
    records = read(rows, drop=list(leaks)[1:], allow="CODE")
    assert "code" in records.rows.columns and "cost" not in records.rows.columns and "ALLOWED" in records.notes[-2]


def test_a_value_that_rules_out_the_worse_outcomes_under_any_name(read):
    rows = export(1000).with_columns(x=(pl.col("severity") != "slight") | (pl.int_range(1000) % 2 == 0))
    assert leaking(read, rows) == leaking(read, rows, classes="slight+serious,fatal") == {"x"}
    assert not leaking(read, rows.with_columns(pl.col("x").shuffle(0)))


def test_one_refusal_names_all_head_counts(read):
    rows, rng = export(1500), np.random.default_rng(0)
    label = rows["severity"].replace_strict({"slight": 0, "serious": 1, "fatal": 2}).to_numpy()
    hurt, dead = (label == 1) + (label > 0) * rng.poisson(0.5, 1500), (label == 2).astype(int)
    unhurt, unknown = rng.poisson(2, 1500), rng.poisson(0.8, 1500)
    counts = {"a": hurt + dead + unhurt + unknown, "b": unhurt, "c": unknown}
    rows = rows.with_columns(**counts, cars=1 + rng.poisson(1, 1500))
    assert leaking(read, rows) == set(counts) and not leaking(read, rows, drop="a")
    assert leaking(read, rows.with_columns(d=hurt, e=dead)) == set("abcde")


def test_two_columns_that_say_nothing_alone(read):
    side = pl.Series(np.random.default_rng(1).random(300) < 0.5)
    rows = ROWS.with_columns(a=side, b=side ^ (pl.col("severity") == "slight"))
    assert leaking(read, rows) == {"a", "b"}


def test_a_count_of_the_unhurt_is_0_only_where_somebody_is_hurt(read):
    rows = export(500).with_columns(n=np.random.default_rng(0).integers(1, 6, 500))
    rows = rows.with_columns(severity=pl.col("severity") == "fatal").filter(
        (pl.int_range(500) % 2 == 0) | ~pl.col("severity")
    )
    nobody = pl.col("severity") & (pl.col("severity").cum_sum() <= 6)
    assert not leaking(read, rows) and leaking(read, rows.with_columns(n=pl.col("n") * ~nobody)) == {"n"}


def test_a_strong_input_whose_risk_falls_by_steps_is_not_stopped(read):
    rng = np.random.default_rng(0)
    band, belt = rng.integers(0, 6, 8000), rng.integers(0, 2, 8000)
    risk = 1.3 * band - belt + rng.logistic(size=8000)
    rows = pl.DataFrame(
        {
            "band": band,
            "belt": belt,
            "severity": np.array(["slight", "serious", "fatal"])[np.searchsorted([4, 7], risk)],
        }
    )
    assert not rows.filter(band=0, severity="fatal").height > 1 and not leaking(read, rows)


def test_small_tables_raise_no_false_alarm(read):
    for seed in range(8):
        rows, rng = export(20 + 14 * seed, seed), np.random.default_rng(seed)
        noise = {f"x{values}": rng.integers(0, values, len(rows)) for values in (2, 3, 5, 9, 20, 1000)}
        assert not leaking(read, rows.with_columns(**noise), dates="dmy")


def test_the_real_tables(shared):
    def read(name, **options):
        return Table(root=shared / "data/tables" / name, **options).read()

    assert leaking(read, "nass_cds.csv.gz", **NASS | {"classes": "0-2,3+4"}) == {"dead"}
    assert leaking(read, "fars_2001_persons.tsv.gz", target="target", classes="4,6+5,2,1") == {
        "RACE",
        "HISPANIC_ORIGIN",
        "TAKEN_TO_HOSPITAL",
    }
    records = read("nass_cds.csv.gz", **NASS, drop="dead,weight", group="yearacc,caseid:2")
    assert (len(records.rows), records.rows["group"].n_unique()) == (25_929, 14_519)
    assert "dvcat 0.81, seatbelt" in records.notes[-1]
    # Unasked, the vehicles of a crash stay together too.
    own = read("nass_cds.csv.gz", **NASS, drop="dead").rows["group"]
    assert own.to_frame().with_columns(crash=records.rows["group"]).n_unique() == 14_519


def test_the_tables_of_other_countries(shared):
    def read(name, **options):
        return Table(root=shared / "data/field/tables" / name, **options).read()

    brazil = {"target": "classificacao_acidente", "classes": "Sem Vítimas,Com Vítimas Feridas,Com Vítimas Fatais"}
    counts = {"pessoas", "mortos", "feridos", "feridos_leves", "feridos_graves", "ilesos", "ignorados"}
    assert leaking(read, "brazil_2025.zip", **brazil) == counts
    assert leaking(read, "chicago.csv", target="MOST_SEVERE_INJURY") > {"CRASH_TYPE", "INJURIES_NO_INDICATION"}
    assert leaking(read, "chicago.csv", target="MOST_SEVERE_INJURY", drop="INJURIES_*") == {"CRASH_TYPE"}
