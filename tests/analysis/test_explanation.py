import polars as pl

from roadrisk.analysis.explain.report import draw, effects, rank


def test_a_number_with_many_values_is_listed_in_bands():
    ages = {"variable": "age", "value": [*map(str, range(20, 70)), *["Missing"] * 5], "is_category": False}
    limits = {"variable": "limit", "value": ["30", "70"] * 5, "is_category": False}
    table = pl.concat(pl.DataFrame(part) for part in (ages, limits))
    found = effects(table.with_columns(title="variable", shap_fatal=pl.int_range(pl.len()) / 100), "fatal")
    bands = [(f"{low} to {low + 9}", 10) for low in range(60, 10, -10)]
    assert [(row["value"], row["records"]) for row in found] == [("70", 5), ("30", 5), ("Missing", 5), *bands]


def test_labels_and_colours_follow_the_records_own_values():
    years = [2017.0, 2019.0, None, 2016.0, 2018.0]
    table = pl.DataFrame({"variable": "year", "title": "year", "place": years, "shap_fatal": [0.2, 0.4, 0.0, 0.1, 0.3]})
    table = table.with_columns(value=pl.col("place").cast(int).cast(str).fill_null("Missing"))
    axes = draw(table, rank(table, ["fatal"]), ["fatal"], "SHAP")["fatal"].axes[0]
    gaps, dots = axes.collections
    assert axes.child_axes[0].get_yticklabels()[0].get_text() == "2016 → 2019"
    assert gaps.get_offsets()[:, 0].tolist() == [0] and (3 * dots.get_array()).round().tolist() == [0, 1, 2, 3]
