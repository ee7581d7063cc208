import gzip
import json
import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.partition import check_classes, split_rows
from roadrisk.datamodules.tabular.readers.table import Table
from tests.crash_tables import export, save

ROWS = export()


def names(records):
    return [variable.name for variable in records.variables]


def test_a_target_is_all_that_an_export_needs(read):
    records = read()
    assert names(records) == ["date (season)", "date (weekday)", "time (hour)", "speed", "mass", "age", "light", "belt"]
    assert records.classes == ("slight", "serious", "fatal")
    rows = records.rows
    assert rows["group"].to_list() == ROWS["crash_id"].to_list() and rows["id"].n_unique() == 300
    assert rows["date (weekday)"].to_list() == [f"{day:%A}" for day in ROWS["date"]]
    assert (rows["date (season)"] == "Winter").to_list() == [day.month in (12, 1, 2) for day in ROWS["date"]]
    assert rows["time (hour)"].to_list() == [int(time[:2]) for time in ROWS["time"]]
    assert rows["year"].to_list() == [day.year for day in ROWS["date"]]
    assert rows["age"].to_list() == ROWS["age"].to_list() and set(rows["belt"]) == {"belted", "none"}
    assert re.match(r"Inputs, strongest first.*: speed 0\.\d\d, ", records.notes[-1])


def test_a_table_as_people_save_it(read, tmp_path):
    clean = read().rows
    stamps = (pl.col("date").cast(pl.String) + " " + pl.col("time")).str.to_datetime()
    european = ROWS.with_columns(pl.col("date").dt.strftime("%d.%m.%Y"), pl.col("belt").str.to_uppercase())
    american = ROWS.with_columns(
        date=stamps.dt.strftime("%-m/%-d/%y"),
        time=stamps.dt.strftime("%-I:%M %p"),
        mass=pl.Series(f"{mass:,}" for mass in ROWS["mass"]),
    )
    text = european.write_csv(separator=";", decimal_comma=True)
    files = {
        "european.csv": f"Crashes 2019-2021;;\n\n{text};;;\nTotal;;;19.000\n".replace("\n", "\r\n").encode("cp1252"),
        "american.tsv": american.write_csv(separator="\t", null_value="N/A").encode("utf-16"),
        "upper.csv.gz": gzip.compress(ROWS.write_csv().upper().encode("utf-8-sig")),
        "spaced.csv": ROWS.write_csv(separator="|").replace("Dark, unlit", '"Dark, unlit"').replace("|", ", ").encode(),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        rows = Table(root=tmp_path / name, target="Severity").read().rows
        assert_frame_equal(rows.rename(str.lower), clean)
    typed = ROWS.with_columns(time=stamps.dt.time())
    for name in ("typed.xlsx", "typed.parquet"):
        assert_frame_equal(read(typed, name).rows, clean)
    hhmm = ROWS.with_columns(pl.col("date").dt.strftime("%Y%m%d"), pl.col("time").str.replace(":", "").cast(int))
    assert_frame_equal(read(hhmm).rows, clean)
    joined = read(ROWS.with_columns(date=stamps.dt.replace_time_zone("Asia/Tokyo")).drop("time"), "joined.parquet").rows
    assert joined["date (hour)"].to_list() == clean["time (hour)"].to_list()


def test_values_that_only_look_like_a_header_a_sum_or_a_quotation_stay(read, tmp_path):
    rows = ROWS.select(damage=pl.Series(["Total", "Partial"] * 150), airbag=pl.lit("airbag"), severity="severity")
    assert len(read(rows).rows) == 300
    (tmp_path / "inches.csv").write_text(ROWS.write_csv().replace("belted", '2" belt'))
    assert Table(root=tmp_path / "inches.csv", target="severity").read().rows["belt"].n_unique() == 2


def test_dates_that_could_be_read_both_ways(read):
    rows = ROWS.with_columns(date=pl.Series(["01/02/2021", "03/12/2021"] * 150))
    with pytest.raises(UserError, match="01/02/2021 may have the day or the month first"):
        read(rows)
    assert read(rows, dates="mdy").rows["date (season)"][:2].to_list() == ["Winter", "Spring"]


def test_a_star_stands_for_any_letters_of_a_column(read):
    assert names(read(features="S*,*E")) == ["speed", "date (season)", "date (weekday)", "time (hour)", "age"]
    with pytest.raises(UserError, match="no such column"):
        read(drop="injuries_*")


def test_ids_that_a_spreadsheet_took_for_powers_still_name_their_crashes(read):
    rows = ROWS.with_columns(pl.col("crash_id").str.replace(r"^C10(1\d)", "2.10E+${1}"))
    assert read(rows).rows["group"].n_unique() == 150


def test_ids_are_no_inputs_and_no_name_collides(read):
    rng = np.random.default_rng(0)
    own = {name: rng.choice(["a", "b"], 300) for name in ("group", "label", "split")}
    rows = ROWS.drop("date").with_columns(
        **own,
        year=rng.integers(2019, 2022, 300),
        id=pl.Series(rng.permutation(9000)[:300]),
        counter=pl.int_range(300),
        vehicle_no=rng.integers(1, 3, 300),
        risk_index=rng.random(300),
        story=pl.format("Story of {}", pl.int_range(300)),
    )
    records = read(rows)
    assert names(records)[6:] == [f"{name} (column)" for name in [*own, "year"]] + ["vehicle_no", "risk_index"]
    assert records.rows["id"].to_list() == [str(n) for n in rows["id"]] and records.rows["group"].n_unique() == 150
    assert records.rows["label (column)"].to_list() == rows["label"].to_list()
    assert names(read(rows.drop("severity").with_columns(label=ROWS["severity"]), target="label"))[6:8] == [
        "group (column)",
        "split (column)",
    ]


@pytest.mark.parametrize(
    "name", ["id", "Reference Number", "ST_CASE", "Accident_Index", "Num_Acc", "caseid", "Aktenzeichen", None]
)
def test_neither_a_crash_nor_a_copy_straddles_the_splits(read, name):
    rows = ROWS.rename({"crash_id": name}) if name else pl.concat([ROWS[::2], ROWS[::2]]).drop("crash_id")
    (splits,) = split_rows(read(rows), Table(), 0)
    assert sum(some["group"].n_unique() for some in splits.values()) == 150


def test_the_latest_year_is_the_test_even_where_crash_numbers_start_anew(read):
    rows = ROWS.with_columns(crash_id=pl.col("crash_id").rank("dense").over(pl.col("date").dt.year()))
    (splits,) = split_rows(read(rows, split="year"), Table(split="year"), 0)
    assert {name: set(some["year"]) for name, some in splits.items()} == {
        "train": {2019, 2020},
        "val": {2019, 2020},
        "test": {2021},
    }


def test_references_are_ids_under_any_name(read):
    row = pl.Series(np.random.default_rng(0).permutation(300))
    rows = ROWS.rename({"crash_id": "Aktenzeichen"}).with_columns(ticket=row * 7919 + 10**7, flow=row * 37)
    records = read(rows)
    assert names(records) == [*names(read()), "flow"]
    assert records.rows["group"].equals(ROWS["crash_id"]) and records.rows["id"].equals(rows["ticket"].cast(str))


def test_an_unused_column_may_be_named_like_a_pattern(read):
    assert names(read(ROWS.rename({"belt": "^b.*$"}), features="speed")) == ["speed"]


def test_a_few_rows_without_a_date_do_not_stop_a_split_by_year(read):
    def undated(count):
        return read(ROWS.with_columns(date=pl.when(pl.int_range(300) >= count).then("date")), split="year")

    assert undated(4).steps == [("without a year in date", 4)]
    assert set(split_rows(undated(4), Table(split="year"), 0)[0]["test"]["year"]) == {2021}
    with pytest.raises(UserError, match="100 without one"):
        split_rows(undated(100), Table(split="year"), 0)


def test_a_rare_class_reaches_every_split_whatever_the_seed(read):
    def with_deaths(count):
        dead = pl.int_range(300).is_in(range(0, 2 * count, 2))
        return read(ROWS.with_columns(severity=pl.when(dead).then(pl.lit("fatal")).otherwise(pl.lit("slight"))))

    records = with_deaths(5)
    for seed in range(10):
        for splits in split_rows(records, Table(), seed) + split_rows(records, Table(), seed, folds=5):
            assert all(records.class_counts(some)["fatal"] for some in splits.values())
    with pytest.raises(UserError, match=r"too few rows of the class fatal.* 296 slight, 4 fatal"):
        check_classes(few := with_deaths(4), split_rows(few, Table(), 0)[0], ["train", "val"])


def test_a_repeated_drop_adds_up_and_a_twice_exported_column_counts_once(cli, tmp_path):
    (tmp_path / "a.csv").write_text(ROWS.with_columns(again="belt").write_csv().replace("again", "belt"))
    flags = ["--data.drop", "date", "time", "--data.drop=[mass]", "--data.target=severity", "--data.drop", "AGE"]
    assert json.loads(cli("data", "table", "--data.root", tmp_path, *flags, "--json"))["variables"] == [
        "speed",
        "light",
        "belt",
    ]


def test_columns_are_listed_as_text_or_in_any_sequence(read):
    rows = ROWS.rename({"mass": "mass, kg"})
    for drop in ('date; time, "mass, kg"', ["date", "time", "mass, kg"], ("DATE", "time", "mass kg")):
        assert names(read(rows, drop=drop)) == ["speed", "age", "light", "belt"]


def test_a_list_takes_negative_numbers_and_ends_at_the_next_flag(cli, tmp_path):
    coded = ROWS.with_columns(pl.col("severity").replace_strict({"slight": -1, "serious": 0, "fatal": 1}))
    path = save(coded, tmp_path / "my crashes.csv")
    found = cli(
        "data", "table", "--json", "--data.target=severity", "--data.classes", "-1,0", "1", f"--data.root={path}"
    )
    assert list(json.loads(found)["classes"]) == ["-1", "0", "1"]


COARSE = export(2000).select(pl.col("speed") // 10, pl.col("age") // 5, "light", "belt", "severity")


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: export(600, seed),  # Crash ids that start anew in each file.
        lambda seed: export(600, seed).drop("crash_id", "date").with_row_index("id"),
        lambda seed: export(600, seed).drop("crash_id", "date").with_columns(id=pl.format("R{}", pl.int_range(600))),
        lambda seed: export(600, seed).drop("crash_id"),
        lambda seed: COARSE[seed * 1000 :].head(1000),  # Many look alike.
    ],
)
def test_another_file_loses_the_rows_that_were_fitted_and_only_those(read, tmp_path, make):
    old, new = make(0), make(1)
    trained = read(old)
    (splits,) = split_rows(trained, Table(), 0)
    seen = pl.concat([splits["train"], splits["val"]])["group"]
    fitted = trained.rows["group"].is_in(seen.implode())

    def left_out(rows, name="other.csv"):
        source, schema = (
            Table(root=save(rows, tmp_path / name), target="severity"),
            json.loads(json.dumps(trained.schema)),
        )
        return source.fitted_on(source.read_like(schema), schema, seen)

    assert left_out(old.rename(str.upper), "moved.xlsx").to_list() == fitted.to_list()
    assert not left_out(new).any()
    assert left_out(pl.concat([old, new])).to_list() == [*fitted, *[False] * len(new)]
    assert left_out(old.reverse()).sum() == left_out(old.drop("id", "crash_id", strict=False)).sum() == fitted.sum()
    assert left_out(old.head(200)).to_list() == fitted.head(200).to_list()
    if "crash_id" in old.columns:  # A corrected column, and a crash's other person.
        assert left_out(old.with_columns(pl.col("mass") + 1)).to_list() == fitted.to_list()
        assert left_out(pl.concat([old, old.head(50).with_columns(pl.col("mass") + 1)]))[600:].equals(fitted[:50])


@pytest.mark.parametrize("extra", [{"id": pl.int_range(2000)}, {"weight": pl.int_range(2000).sqrt()}])
def test_an_id_or_an_unused_column_tells_look_alikes_in_an_overlapping_file_apart(read, tmp_path, extra):
    rows = COARSE.with_columns(**extra)
    trained = read(rows.head(1200), features=COARSE.columns[:-1])
    source, seen = Table(root=save(rows[800:], tmp_path / "later.csv"), target="severity"), trained.rows["group"][::2]
    fitted = source.fitted_on(source.read_like(trained.schema), trained.schema, seen)
    assert fitted.to_list() == [True, False] * 200 + [False] * 800


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], r"--data.target is missing.* 300 rows .*\n  severity: slight \(\d+\)"),
        (["--data.target=severty"], "Did you mean severity"),
        (["--data.target=speed"], "a target needs 2 to 12"),
        (["--data.target=severity", "--data.classes=slight,dead"], r"no row is of the class dead.*fatal \(\d+\)"),
        (["--data.target=severity", "--data.classes=slight,serious+fatl"], "Did you mean fatal"),
        (["--data.target=severity", "--data.classes=[slight"], "neither a list nor a map"),
        (["--data.target=severity", "--data.classes=slight,slight+fatal"], "in two classes"),
        (["--data.target=severity", "--data.features=speed,severity"], "is the target"),
        (["--data.target=severity", "--data.features", "speed", "belts"], "belts: .* no such column"),
    ],
)
def test_mistakes(refused, tmp_path, flags, message):
    save(ROWS, tmp_path / "crashes.csv")
    assert re.search(message, refused("data", "table", "--data.root", tmp_path, *flags))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"speed,severity\n", "0 rows"),
        ("a.csv", b"speed,severity\n1,a\n2,5,b\n", "line 3: more cells"),
        ("a.csv", b'speed,severity\n1,"a\n2,b\n3,a\n', "quotation marks"),
        ("a.csv", b"speed,Speed,severity\n1,2,a\n", "two columns have one name"),
        ("a.csv.gz", gzip.compress(b"speed,severity\n" * 99, mtime=0)[:-9], "cannot be unpacked"),
        ("a.xlsx", b"speed,severity\n", "not a workbook"),
        ("a.parquet", b"speed,severity\n", "not a Parquet file"),
        (
            "a.csv",
            b"crash_id,x,severity\n" + b"2.01701E+12,1,no\n2.01801E+12,2,yes\n" * 3,
            "rounded ids in crash_id (as in 2.01701E+12)",
        ),
    ],
)
def test_bad_files(refused, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    assert message in refused("data", "table", "--data.root", tmp_path / name, "--data.target=severity")
