import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.readers.table import Table
from roadrisk.datamodules.tabular.records import by_kind, describe, summarise
from tests.crash_tables import export, save

ROWS = export()


def test_a_common_mark_for_unknown_leaves_numbers_and_times_what_they_are(read):
    blank = pl.when(pl.int_range(300) % 4 > 0)
    gaps = ROWS.with_columns(mass=blank.then("mass"), time=blank.then("time"))
    marked = gaps.with_columns(pl.col("mass").cast(str).fill_null("N/K"), pl.col("time").fill_null("99:99"))
    assert_frame_equal(read(marked).rows, read(gaps).rows)


def test_each_column_s_kind(read):
    rng = np.random.default_rng(0)
    rows = ROWS.with_columns(
        wetter=rng.choice([1, 2, 3, 8, 9], 300),
        tipo=rng.choice([1, 2, 5, 9, 11, 19, 90, 97], 300),
        age_band=rng.integers(1, 8, 300),
        limite=rng.choice([30, 50, 70], 300),
        number_of_lanes=rng.integers(1, 4, 300),
        veiculos=rng.permutation(np.repeat([1, 2, 3, 4, 5, 6], [80, 150, 50, 14, 4, 2])),
    )
    found = summarise(read(rows, drop="mass"))
    assert by_kind(found["kinds"]) == {
        "category": "light, belt, wetter, tipo, age_band",
        "date": "date",
        "number": "speed, age, limite, number_of_lanes, veiculos",
        "time": "time",
        "no input (an id)": "crash_id",
        "no input (not chosen)": "mass",
    }
    assert "  category: light, belt, wetter" in describe(found)
    chosen = read(rows, numbers="wetter", categories="limite").kinds
    assert (chosen["wetter"], chosen["limite"]) == ("number", "category")


def test_numbers_with_a_unit_are_numbers(read):
    plain = ROWS.with_columns(limit=pl.col("speed") // 30 * 10 + 20, mass=pl.col("mass") + 1000)
    odd = pl.int_range(300) % 3 == 0
    written = plain.with_columns(
        speed=pl.format("{} km/h", "speed").str.replace(".", ",", literal=True),
        limit=pl.when(odd).then(pl.col("limit").cast(str)).otherwise(pl.format("{} MPH", pl.col("limit").cast(int))),
        mass=pl.when(odd).then(pl.format("{} t", pl.col("mass") / 1000)).otherwise(pl.format("{}kg", "mass")),
        age=pl.format("{} anos", "age"),
    )
    assert_frame_equal(read(written).rows, read(plain).rows)


@pytest.mark.parametrize("codes", [(998, 999), (-1, -1), (99, 99)])
def test_a_code_for_unknown_is_missing_also_in_a_later_file(read, tmp_path, codes):
    ages = ROWS["age"].to_list()
    coded = ROWS.with_columns(age=pl.Series([codes[i % 2] if age is None else age for i, age in enumerate(ages)]))
    records = read(coded)
    assert records.rows["age"].to_list() == ages and f"'{codes[0]}'" in " ".join(records.notes)
    later = Table(root=save(coded.head(2).with_columns(age=codes[0]), tmp_path / "later.csv"), target="severity")
    assert later.read_like(records.schema).rows["age"].null_count() == 2
    assert not read(coded, numbers="age").rows["age"].has_nulls()


def test_a_later_file_whose_numbers_cannot_be_read_is_refused(read, tmp_path):
    schema = read(ROWS.with_columns(speed=pl.format("{} km/h", "speed"))).schema

    def later(unit):
        path = save(ROWS.with_columns(speed=pl.format("{} {}", "speed", pl.lit(unit))), tmp_path / "later.csv")
        return Table(root=path, target="severity").read_like(schema).rows["speed"].to_list()

    assert later("mph") == pytest.approx((ROWS["speed"] * 1.609344).to_list())
    with pytest.raises(UserError, match="speed: must hold a number in km/h, and has 300 cells"):
        later("knots")


def test_an_amount_among_its_neighbours_is_no_code(read):
    rows = ROWS.with_columns(
        mass=pl.when(pl.int_range(300) % 4 == 0).then(998).otherwise("mass"), speed=pl.col("speed").round()
    )
    assert read(rows).rows.select("mass", "speed").null_count().row(0) == (0, 0)
