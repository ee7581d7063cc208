import gzip
import json
import shutil
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.readers.stats19 import Stats19
from roadrisk.datamodules.tabular.stats19_variables import FIELDS
from tests.stats19_files import tables, write


def read(folder, **options):
    return Stats19(root=folder, **options).read()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read(write(tmp_path_factory.mktemp("clean"), tables()), features="extended")


def changed(table, edit, **options):
    found = tables(**options)
    return found | {table: edit(found[table])}


def test_the_variables(clean):
    assert (len(clean.rows), [count for _, count in clean.steps], len(clean.variables)) == (40, [20], 44)
    rows = {row["id"]: row for row in clean.rows.to_dicts()}
    first, second = rows["2017010000000"], rows["201706E000001"]
    assert (first["special_conditions"], first["previous_accident"], first["hour"]) == ("Roadworks", "No", 0)
    assert (second["special_conditions"], second["previous_accident"], second["speed_limit"]) == ("None", "Yes", 50)
    # The first vehicle is the car, though the motorcycle's row comes first. Type 9 is a car, not unknown.
    assert [first[name] for name in ("vehicle_type", "front_impact", "rear_impact")] == ["Car", "Yes", "No"]
    assert (first["any_motorcycle"], first["any_rear_impact"], first["any_pedestrian"]) == ("Yes", "Yes", "No")
    assert set(clean.rows["weather_conditions"]) == {"Fine", "Rain", None} and clean.rows["age_of_vehicle"].min() == 0
    source = tables()["collision"].join(clean.rows, left_on="accident_index", right_on="id")
    assert [clean.classes[label] for label in source["label"]] == [
        ("fatal", "serious", "slight")[s - 1] for s in source["accident_severity"]
    ]


def test_holidays_differ_in_scotland(tmp_path):
    dates = {"date": ["28/08/2017", "07/08/2017"] * 2, "day_of_week": [2] * 4, "police_force": [1, 1, 97, 97]}
    found = changed(
        "collision", lambda table: table.with_columns(**{k: pl.Series(v) for k, v in dates.items()}), count=4
    )
    rows = read(write(tmp_path, found), roads="all").rows.sort("hour")
    assert rows["holiday"].to_list() == ["Yes", "No", "No", "Yes"] and set(rows["season"]) == {"Summer"}


@pytest.mark.parametrize("generation", ["legacy", "collision"])
def test_every_generation_gives_the_same_rows(tmp_path, clean, generation):
    records = read(write(tmp_path, tables(generation=generation)), features="extended")
    lacking = ["vehicle_direction_from", "vehicle_direction_to"] if generation == "legacy" else []
    assert set(records.lacking) - set(clean.lacking) == set(lacking)
    assert_frame_equal(records.rows.drop(lacking), clean.rows.drop(lacking))


def respelt(spelling):
    return lambda table: table.with_columns(pl.col("date").str.to_date("%d/%m/%Y").dt.strftime(spelling))


@pytest.mark.parametrize(
    "edit",
    [
        *map(respelt, ["%Y-%m-%d", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%y", "%Y-%m-%d 00:00:00"]),
        lambda table: table.with_columns(pl.col("time").str.to_time("%H:%M").dt.strftime("%-I:%M:%S %p")),
        lambda table: (
            table.with_row_index("").with_row_index("index").with_columns(pl.col("speed_limit").cast(pl.Float64))
        ),
        lambda table: table.with_columns(
            accident_index=pl.lit("2.01701E+12"),
            accident_reference=pl.col("accident_reference").str.strip_chars_start("0"),
        ),
        lambda table: table.with_columns(pl.col("light_conditions").cast(pl.String).replace("-1", "NULL")).rename(
            str.upper
        ),
        lambda table: pl.concat([table, table.clear(3), table[:5]]).reverse(),
    ],
)
def test_files_as_people_save_them(tmp_path, clean, edit):
    assert_frame_equal(read(write(tmp_path, changed("collision", edit)), features="extended").rows, clean.rows)


def test_packed_files_with_titles_and_other_separators(tmp_path, clean):
    found = tables()
    with zipfile.ZipFile(tmp_path / "a.ZIP", "w") as archive:
        archive.writestr(
            "2017/Acc.CSV",
            "\ufeffRoad safety\r\n\r\n" + found["collision"].write_csv(separator=";", line_terminator="\r\n"),
        )
    (tmp_path / "v.csv.gz").write_bytes(gzip.compress(found["vehicle"].write_csv(separator="\t").encode()))
    write(tmp_path / "more [1]", {"casualty": found["casualty"]}, quote_style="always", line_terminator="\r")
    assert_frame_equal(read(tmp_path, features="extended").rows, clean.rows)


def test_several_years_in_overlapping_files(tmp_path):
    years = [tables(year, seed=year) for year in (2018, 2019, 2020)]
    write(tmp_path, {name: pl.concat(year[name] for year in years) for name in years[0]}, "-1979")
    write(tmp_path, tables(2020, seed=2020, generation="collision"), "-2020")
    assert (len((records := read(tmp_path)).rows), records.steps[0]) == (120, ("in more than one file", 60))
    for given, count in ((2019, 40), ("2018-2019", 80), ("2018,2020", 80), ([2018, 2019, 2020], 120)):
        assert len(read(tmp_path, years=given).rows) == count
    with pytest.raises(UserError, match="no collisions of 2021"):
        read(tmp_path, years="2020-2021")


def _set(column, value, rows=2):
    return lambda table: table.with_columns(
        pl.when(pl.int_range(pl.len()) < rows)
        .then(pl.lit(value))
        .otherwise(pl.col(column).cast(pl.String))
        .alias(column)
    )


@pytest.mark.parametrize(
    ("table", "edit", "message", "rows_if_skipped"),
    [
        (
            "vehicle",
            lambda t: t.filter(pl.col("Accident_Index") != "2017010000000"),
            "without a vehicle row: 1 in 2017",
            39,
        ),
        (
            "vehicle",
            lambda t: pl.concat([t, tables(2018, generation="legacy")["vehicle"]]),
            "without a collision: 120 in 2018",
            40,
        ),
        ("collision", _set("Accident_Index", "2.01701E+12"), "2 of 60 rows have an index", 38),
        ("collision", _set("Accident_Index", "2017010000000"), "2 of 60 rows have an index", 38),
        ("collision", _set("Light_Conditions", "3", 9), "light_conditions in 9 rows, such as ['3']", 40),
        ("collision", lambda t: t.head(30), "vehicle rows without a collision: 60 in 2017", None),
        ("vehicle", lambda t: t.head(100), "too few vehicle rows: 20 in 2017", 40),
        ("collision", _set("Date", "soon"), "2 rows have a date that does not fit", 40),
        ("collision", _set("Light_Conditions", "Daylight", 60), "labels", None),
        ("collision", lambda t: t.drop("Accident_Severity"), "no column for severity", None),
    ],
)
def test_never_a_silently_smaller_table(tmp_path, table, edit, message, rows_if_skipped):
    write(tmp_path, changed(table, edit, generation="legacy"))
    with pytest.raises(UserError) as error:
        read(tmp_path)
    assert message in str(error.value)
    if rows_if_skipped:
        records = read(tmp_path, skip_bad=True)
        assert len(records.rows) == rows_if_skipped == 60 - sum(count for _, count in records.steps)


@pytest.fixture
def publisher():
    """Files of their own for 2020 only. A name in `broken` stops halfway."""
    old, new, broken = tables(2017), tables(2020, seed=1), set()
    files = {f"/dft-road-casualty-statistics-{name}-2020.csv": table for name, table in new.items()}
    files |= {
        f"/dft-road-casualty-statistics-{name}-1979-latest-published-year.csv": pl.concat([old[name], new[name]])
        for name in old
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in files:
                return self.send_error(404)
            body = files[self.path].write_csv().encode()
            self.send_response(200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            return self.wfile.write(body[:100] if any(name in self.path for name in broken) else body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield ["data", "stats19", "--download", "--json", f"--data.url=http://127.0.0.1:{server.server_port}"], broken
        server.shutdown()


def test_download(cli, refused, publisher, tmp_path, monkeypatch):
    monkeypatch.setattr("roadrisk.datamodules.download.FIRST_WAIT_S", 0)
    command, broken = publisher
    broken.add("vehicle")
    assert "broke off" in refused(*command, "--data.years=2020", "--data.root", tmp_path / "new")
    assert [path.name for path in (tmp_path / "new").glob("dft*")] == [
        "dft-road-casualty-statistics-collision-2020.csv"
    ]
    broken.clear()
    for folder, year, part in (("new", 2020, "-2020"), ("old", 2017, "-1979")):
        summary = json.loads(cli(*command, f"--data.years={year}", "--data.root", tmp_path / folder))
        assert (summary["rows"], summary["years"]) == (40, [year])
        assert [part in path.name for path in (tmp_path / folder).iterdir()] == [True] * 3
    assert "no files for 2999" in refused(*command, "--data.years=2020,2999", "--data.root", tmp_path / "new")


def test_the_real_folders(cli, refused, shared):
    def command(folder):
        return "data", "stats19", "--json", "--data.root", shared / "data/stats19" / folder

    summary = json.loads(cli(*command("gb-2017")))
    assert (summary["rows"], summary["classes"]) == (20666, {"slight": 16036, "serious": 3976, "fatal": 654})
    assert len(summary["variables"]) == 26 and summary["lacking"] == ["vehicle_direction_from", "vehicle_direction_to"]
    summary = json.loads(cli(*command("west-yorkshire-2024"), "--data.roads=all", "--data.features=extended"))
    assert (summary["classes"], summary["lacking"]) == ({"slight": 2861, "serious": 1164, "fatal": 35}, [])
    assert "no collision table" in refused(*command("gb-2016-2018-2019-no-collisions"))
    assert "no vehicle table" in refused(*command("sheffield-1979-2020-excel-damaged"))


def test_real_keys_that_a_spreadsheet_destroyed_are_rebuilt(shared, tmp_path):
    data = shared / "data/stats19"
    shutil.copy(data / "sheffield-1979-2020-excel-damaged/collisions.csv.gz", tmp_path)
    shutil.copy(data / "gb-2017/dftRoadSafetyData_Vehicles_2017.zip", tmp_path)
    sheffield, national = (
        read(tmp_path, years=2017, roads="all", skip_bad=True).rows,
        read(data / "gb-2017", roads="all").rows,
    )
    assert len(sheffield) == 121
    assert_frame_equal(sheffield, national.join(sheffield, "id", "semi").sort("id"))


def test_the_codes_of_a_newer_release_are_read(tmp_path):
    first = (pl.col("accident_index") == "2017010000000") & (pl.col("vehicle_reference") == 1)

    def first_vehicle(code):
        found = changed(
            "vehicle", lambda rows: rows.with_columns(vehicle_type=pl.when(first).then(code).otherwise("vehicle_type"))
        )
        records = read(write(tmp_path, found), features="extended")
        return records.rows.filter(id="2017010000000")["vehicle_type"].item(), " ".join(records.notes)

    assert first_vehicle(33) == ("Powered personal transporter", "")
    kind, notes = first_vehicle(34)
    assert kind is None and "count as unknown: vehicle_type in 1 rows, such as ['34']" in notes


def test_every_code_in_the_publisher_s_guide_is_known(shared):
    guide = pl.read_csv(shared / "data/stats19/code-lists/data-guide-2024.csv", infer_schema=False)
    listed = guide.select("field name", pl.col("code/format").cast(pl.Int32, strict=False)).drop_nulls()
    fields = {name: field for table in FIELDS.values() for name, field in table.items()}
    codes = [(name, code) for name, code in listed.iter_rows() if name in fields and code != -1]
    assert len(codes) > 200
    assert [(n, code) for n, code in codes if code not in fields[n].codes and code not in fields[n].unknown] == []


def test_an_extract_beside_the_whole_table_replaces_nothing(tmp_path, clean):
    found = tables()
    write(tmp_path, found)
    motorcycles = found["vehicle"].filter(vehicle_type=5).drop("age_of_driver")
    motorcycles.write_csv(tmp_path / "a-motorcycles.csv")
    (tmp_path / "notes.txt").write_text("Kept by hand", encoding="utf-16")
    assert_frame_equal(read(tmp_path, features="extended").rows, clean.rows)
    found["collision"].with_columns(accident_severity=3).write_csv(tmp_path / "revised.csv")
    with pytest.raises(UserError, match="disagree on the severity"):
        read(tmp_path)


def test_a_row_s_variables_depend_on_no_other_row(tmp_path, clean):
    found = changed("collision", _set("special_conditions_at_site", "4", rows=1), generation="collision")
    found["vehicle"] = found["vehicle"].with_columns(first_point_of_impact=9)
    records = read(write(tmp_path, found), features="extended")
    assert records.rows["special_conditions"].equals(clean.rows["special_conditions"])
    assert "front_impacts" in records.lacking


def test_an_intact_index_outlives_a_spoilt_reference(tmp_path, clean):
    spoil = pl.col("accident_reference").replace("06E000001", "60")
    assert (
        read(write(tmp_path, changed("collision", lambda t: t.with_columns(spoil)))).rows["id"].equals(clean.rows["id"])
    )


def test_a_step_s_count_covers_all_files(tmp_path):
    for year in (2018, 2019):
        write(tmp_path, changed("collision", lambda t: pl.concat([t, t[:3]]), year=year), f"-{year}")
    assert dict(read(tmp_path).steps)["repeated rows"] == 6
