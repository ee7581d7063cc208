import polars as pl

from roadrisk.analysis.explain.report import effects


def test_a_number_with_many_values_is_listed_in_bands():
    ages = {"variable": "age", "value": [*map(str, range(20, 70)), *["Missing"] * 5], "is_category": False}
    limits = {"variable": "limit", "value": ["30", "70"] * 5, "is_category": False}
    table = pl.concat(pl.DataFrame(part) for part in (ages, limits))
    found = effects(table.with_columns(title="variable", shap_fatal=pl.int_range(pl.len()) / 100), "fatal")
    bands = [(f"{low} to {low + 9}", 10) for low in range(60, 10, -10)]
    assert [(row["value"], row["records"]) for row in found] == [("70", 5), ("30", 5), ("Missing", 5), *bands]
