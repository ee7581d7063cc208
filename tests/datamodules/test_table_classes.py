import json
import shlex

import numpy as np
import polars as pl
import pytest

from roadrisk.core.errors import UserError
from tests.crash_tables import export, save

ROWS = export()
CODES = ROWS.with_columns(severity=pl.int_range(pl.len()) % 5)


@pytest.mark.parametrize(
    "spelling",
    [
        ["0=none,1=minor,2=minor,3=serious"],
        ["0=none,1,2=minor,3=serious"],
        ["none=0,minor=1+2,serious=3"],
        ["none:0; minor:1,2; serious:3"],
        ["none=0", "minor=1-2", "serious=3.0"],
        ["none=0,minor=[1,2],serious=3"],
        ['{"0": "none", "1.0": "minor", "2": "minor", "3": "serious", "4": null}'],
        ["{3:serious,2:minor,1:minor,0:none}"],
        ["{none:", "0,", "minor:", "[1,", "2],", "serious:", "3}"],
    ],
)
def test_spellings_of_a_map_of_classes(cli, tmp_path, spelling):
    path = save(CODES.with_columns(pl.col("severity").cast(float)), tmp_path / "crashes.csv")
    found = cli("data", "table", "--data.classes", *spelling, "--data.root", path, "--data.target=severity", "--json")
    assert list(json.loads(found)["classes"].items()) == [("none", 60), ("minor", 120), ("serious", 60)]


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        *((spelt, {"3": 60, "1+2": 120, "0": 60}) for spelt in ("3,1+2,0", "[3, [1, 2], 0]", [3.0, [1, "2"], 0])),
        ({0: 0, 1: 1, 2: 1, 3: 2, 4: 2}, {"0": 60, "1": 120, "2": 120}),
        ({False: [0, 1], True: [2, 3, 4]}, {"no": 120, "yes": 180}),
        ((3, range(1, 3), 0), {"3": 60, "1+2": 120, "0": 60}),
        ({"fine": (0, 1), "hurt": np.arange(2, 5)}, {"fine": 120, "hurt": 180}),
        ("0,hurt=1+2,3", {"0": 60, "hurt": 120, "3": 60}),
    ],
)
def test_lists_and_yaml_s_own_types(read, classes, expected):
    records = read(CODES, classes=classes)
    assert list(records.class_counts(records.rows).items()) == list(expected.items())


@pytest.mark.parametrize(
    "order",
    [
        ["O", "C", "B", "A", "K"],
        ["No", "Yes"],
        ["false", "true"],
        ["Not KSI", "KSI"],
        ["Property Damage Only", "Injury", "Fatal"],
        ["No apparent injury", "Possible injury", "Non-incapacitating injury", "Incapacitating injury", "Killed"],
        ["NO INDICATION OF INJURY", "REPORTED, NOT EVIDENT", "NONINCAPACITATING INJURY", "INCAPACITATING INJURY"],
        ["3 - Slight", "2 - Serious", "1 - Fatal"],
        ["0", "1"],
        ["Other", "Fatal"],
    ],
)
def test_classes_order_themselves(read, order):
    values = np.random.default_rng(0).choice([*order, "Unknown", "99 - Unknown if injured"], 300)
    assert list(read(ROWS.with_columns(severity=values)).classes) == order


def test_values_order_a_map_and_only_warn_of_a_list(read):
    assert read(classes="{red: [fatal, serious], green: slight}").classes == ("green", "red")
    backwards = read(classes="fatal,serious,slight")
    assert backwards.classes[0] == "fatal" and "REVERSE" in backwards.notes[0]
    assert "REVERSE" not in read(classes="slight,serious+fatal").notes[0]


@pytest.mark.parametrize(
    ("counts", "guess"),
    [
        ({"3": 200, "2": 80, "1": 20}, ["3", "2", "1"]),
        ({"0": 100, "1": 90, "2": 80, "9": 30}, ["0", "1", "2"]),
        ({"-1": 10, "0": 90, "1": 70, "2": 50, "3": 40, "4": 20, "5": 15, "6": 5}, ["0", "1", "2", "3", "4"]),
        (
            {"Com feridos": 200, "Sem vítimas": 70, "Com mortos, 30 d": 30},
            ["Sem vítimas", "Com feridos", "Com mortos, 30 d"],
        ),
        ({"Slight": 200, "Fatal": 70, "Other": 30}, ["Slight", "Fatal", "Other"]),
    ],
)
def test_an_order_that_is_not_evident_is_asked_for(read, counts, guess):
    rows = ROWS.with_columns(
        severity=np.random.default_rng(0).permutation(np.repeat(list(counts), list(counts.values())))
    )
    with pytest.raises(UserError, match="which is more severe") as error:
        read(rows)
    flag, pasted = shlex.split(str(error.value).splitlines()[-1])
    assert flag == "--data.classes" and list(read(rows, classes=pasted).classes) == guess


def test_numbers_that_rise_from_zero_as_they_get_rarer_are_in_order(read):
    assert read(ROWS.with_columns(pl.col("severity").replace(["slight", "serious", "fatal"], [0, 1, 2]))).classes == (
        "0",
        "1",
        "2",
    )


@pytest.mark.parametrize(
    "classes",
    [
        "fine,Reported, not evident+fatal",
        "no=fine,yes=fatal+REPORTED, NOT EVIDENT",
        ["fine", "reported, not evident+fatal"],
    ],
)
def test_a_value_with_a_comma_can_be_merged(read, classes):
    rows = ROWS.with_columns(pl.col("severity").replace(["slight", "serious"], ["fine", "Reported, not evident"]))
    assert read(rows, classes=classes).rows["label"].to_list() == (ROWS["severity"] != "slight").cast(int).to_list()
