import json
import re
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from roadrisk.core.errors import UserError
from roadrisk.datamodules.tabular.readers.fars import Fars
from tests.crash_tables import fars_year, fars_zip, write_fars

# Each variable's table and field, and what the codebook's label must say for each category. Any other is missing.
WORDS = {
    "FIRE": ("vehicle", "FIRE_EXP", {"No": "^No", "Yes": "^Yes"}),
    "AIR_BAG": ("person", "AIR_BAG", {"Deployed": "^Deploy(ed|ment)-", "Not deployed": "Not Deployed|Off|Not Appl"}),
    "REST_USE": ("person", "REST_USE", {"Used": "Belt|Restraint|Booster|Harness", "Not used": "None Used"}),
    "WKDY": ("accident", "DAY_WEEK", {"Rest day": "^S", "Working day": "day$"}),
    "VALIGN": ("vehicle", "VALIGN", {"Straight": "Straight", "Curve": "Curve"}),
    "SPEEDREL": ("vehicle", "SPEEDREL", {"No": "^No$", "Yes": "^Yes"}),
    "VPROFILE": ("vehicle", "VPROFILE", {"Level": "Level", "Crest or sag": "crest|Sag", "Slope": "Grade|hill"}),
    "BDYTYP": (
        "vehicle",
        "BODY_TYP",
        {
            None: r"^Unknown light vehicle|^Farm|^Construction|^Other vehicle|^Low Speed|^[^(]*Bus\b|Motorcycle|Moped",
            "SUV": "^(Compact |Large )?utility",
            "Car": r"^Convertible\(|^(\d-door|Sedan|Hatchback|Station Wagon|Auto-b|Large Limo)|automobile (type|or)",
            "Van or truck": "van|pickup|truck|chassis|Motor Home",
        },
    ),
    "PCRASH": (
        "vehicle",
        "P_CRASH3",
        {
            "Braking and steering": "^Braking and steering",
            "Braking": "^Braking",
            "Steering": "^Steer",
            "None": "^No Av",
        },
    ),
    "VTRAFWAY": (
        "vehicle",
        "VTRAFWAY",
        {"One-way or ramp": "One-Way|Ramp", "Two-way, undivided": "Not Divided", "Two-way, divided": "Divided"},
    ),
    "VTRAFCON": ("vehicle", "VTRAFCON", {"None": "No Controls", "Signal": "Signal", "Sign": "Sign"}),
    "GVWR": (
        "vehicle",
        "GVWR",
        {"Up to 10,000 lb": "or less|Not Appl", "10,001 to 26,000 lb": "^10,001", "Over 26,000 lb": "or more"},
    ),
    "GVWR 2020": (
        "vehicle",
        "GVWR_FROM",
        {"Up to 10,000 lb": "Class [12]", "10,001 to 26,000 lb": "Class [3-6]", "Over 26,000 lb": "Class [78]"},
    ),
    "WEATHR": (
        "accident",
        "WEATHER",
        {"Clear": "Clear", "Cloudy": "Cloud", "Fog": "Fog", "Rain": "^Rain", "Snow": "Snow"},
    ),
    "LGTCON": (
        "accident",
        "LGT_COND",
        {"Daylight": "Day", "Dawn or dusk": "Dawn|Dusk", "Dark, lit": "- Lighted", "Dark, unlit": "Not Lighted"},
    ),
    "VSURCOND": (
        "vehicle",
        "VSURCOND",
        {"Dry": "^Dry", "Wet": "Wet", "Water": "Water", "Snow or slush": "Snow|Slush", "Ice": "^Ice"},
    ),
    "HOUR": (
        "accident",
        "HOUR",
        {
            "6-10 h": "^[6-9]:00am",
            "10-15 h": "^(1[01]:00am|(12|1|2):00pm)",
            "15-18 h": "^[3-5]:00pm",
            "18-21 h": "^[6-8]:00pm",
            "21-6 h": ":00",
        },
    ),
    "SEX": ("person", "SEX", {"Male": "^Male", "Female": "Female"}),
    "SEAT_POS": (
        "person",
        "SEAT_POS",
        {
            "Front left": "Front Seat, Left",
            "Other front": "^Front",
            "Rear": "(Second|Third|Fourth) Seat",
            "Cargo area or outside": "Sleeper|cargo|Trailing|Exterior|Appended",
        },
    ),
    "BODY_TYP": (
        "vehicle",
        "BODY_TYP",
        {
            None: r"^Unknown light vehicle|^Farm|^Construction|^Other vehicle|^Low Speed|^ATV|light/medium/heavy",
            "Motorcycle": "Motorcycle|Moped|Scooter|motored cycle",
            "Bus": r"^[^(]*Bus\b",
            "SUV": "^(Compact |Large )?utility",
            "Car": r"^Convertible\(|^(\d-door|Sedan|Hatchback|Station Wagon|Auto-b|Large Limo)|automobile (type|or)",
            "Heavy truck": "^Step van|single.unit|Medium/heavy|Truck-tractor|^Camper",
            "Van": r"^[^(]*van\b",
            "Pickup or light truck": "pickup|truck|chassis",
        },
    ),
    "IMPACT1": (
        "vehicle",
        "IMPACT1",
        {
            "No collision": "Non-Collision",
            "Front": "^(11|12|1) Clock",
            "Right": "^[2-4] Clock|^Right",
            "Rear": "^[5-7] Clock",
            "Left": "^(8|9|10) Clock|^Left",
            "Top or underside": "Top|Undercarriage",
        },
    ),
    "ROLLOVER": ("vehicle", "ROLLOVER", {"No": "^No Roll", "Yes": "^Rollover"}),
    "DEFORMED": (
        "vehicle",
        "DEFORMED",
        {"None": "^No Damage", "Minor": "Minor", "Functional": "Functional", "Disabling": "Disabling"},
    ),
    "P_CRASH1": (
        "vehicle",
        "P_CRASH1",
        {
            "Going ahead": "Straight|Accelerating|Starting",
            "In a curve": "Curve",
            "Slowing": "Decelerating",
            "Stopped": "Stopped|Disabled",
            "Passing or changing lane": "Passing|Changing|Merging",
            "Turning": "turn",
        },
    ),
    "MAN_COLL": (
        "accident",
        "MAN_COLL",
        {
            "With no moving vehicle": "Not a Collision",
            "Rear-end": "Front-to-Rear",
            "Head-on": "Front-to-Front",
            "Angle": "Angle",
            "Sideswipe": "Sideswipe",
        },
    ),
    "label": ("person", "INJ_SEV", {0: r"\(O\)", 1: r"\([BC]\)", 2: r"\(A\)", 3: r"\(K\)"}),
}


def read(root, **options):
    return Fars(root=root, **options).read()


def changed(tables, table, **values):
    return tables | {table: tables[table].with_columns(**values)}


def with_codes(folder, table, field, codes, year):
    """A crash for each code, and its first person's row."""
    tables = fars_year(year, len(codes))
    code = pl.col("ST_CASE").replace_strict(tables["accident"]["ST_CASE"], codes)
    for name in (name for name in tables if name == table or field in tables[name].columns):
        tables = changed(tables, name, **{field: code})
    return Fars(root=write_fars(folder, tables), features="extended").read_unlabelled().rows.gather_every(2)


def test_a_code_of_a_newer_release_is_counted_and_unknown(tmp_path):
    tables = changed(fars_year(), "vehicle", BODY_TYP=pl.when(pl.int_range(80) == 0).then(75).otherwise(4))
    records = Fars(root=write_fars(tmp_path, tables)).read()
    assert records.rows["BDYTYP"].to_list() == [None, *["Car"] * 79]
    assert "count as unknown: BODY_TYP in 1 rows, such as [75]" in records.notes[0]


@pytest.fixture(scope="module")
def codebook(shared):
    book = pl.read_csv(shared / "data/fars/codebook/fars_codes_2014_2023.csv", infer_schema=False).drop_nulls("value")
    return lambda field: (
        book.filter(name_ncsa=field).select(pl.col("value").cast(int), "value_label").unique(maintain_order=True)
    )


@pytest.mark.parametrize("variable", WORDS)
def test_each_code_of_the_codebook_gets_the_category_that_its_label_names(codebook, tmp_path, variable):
    table, field, patterns = WORDS[variable]
    codes, labels = codebook(field)
    made = with_codes(tmp_path, table, field, codes, 2019 if field == "GVWR" else 2021)[variable.split()[0]]
    expected = [next((name for name, p in patterns.items() if re.search(p, label, re.I)), None) for label in labels]
    assert list(zip(labels, made, strict=True)) == list(zip(labels, expected, strict=True))
    assert set(expected) - {None} == set(patterns) - {None}


def test_age_and_speed_are_the_numbers_in_the_codebook_s_labels(codebook, tmp_path):
    codes, labels = codebook("AGE")
    ages = labels.replace("Less than One Year", "0").str.extract(r"^(\d+)").cast(int)
    assert with_codes(tmp_path / "age", "person", "AGE", codes, 2021)["AGE"].to_list() == ages.to_list()
    codes, labels = codebook("TRAV_SP")
    tables = fars_year(2021, len(codes))
    striking = pl.col("ST_CASE").replace_strict(tables["accident"]["ST_CASE"], codes)
    tables = changed(tables, "vehicle", TRAV_SP=pl.when(VEH_NO=1).then(striking).otherwise(20))
    mph = labels.str.replace("^Stopped.*", "0").str.replace("Greater than 151", "152").str.extract(r"^(\d+)").cast(int)
    assert read(write_fars(tmp_path / "speed", tables)).rows["SPEED"].to_list() == [s for s in mph - 20 for _ in "ab"]


def test_the_extended_numbers_and_the_other_vehicle(tmp_path):
    def by_vehicle(first, second):
        return pl.when(VEH_NO=1).then(first).otherwise(second)

    own = {"BODY_TYP": by_vehicle(66, 4), "MOD_YEAR": by_vehicle(2011, 9999), "VSPD_LIM": by_vehicle(55, 98)}
    rows = read(write_fars(tmp_path, changed(fars_year(), "vehicle", **own)), features="extended").rows
    made = rows.select("OTHER_HEAVY", "VEH_AGE", "VSPD_LIM", "TRAV_SP", "VE_FORMS")
    assert made.rows() == [("No", 10, 55, 50, 2), ("Yes", None, None, 20, 2)] * 40


def test_no_extended_variable_changes_with_the_outcome_or_with_who_else_was_there(tmp_path):
    tables = fars_year()
    dead = changed(changed(tables, "accident", FATALS=1, PERMVIT=1), "vehicle", DEATHS=1, NUMOCCS=1)
    dead = changed(dead, "person", INJ_SEV=4, HOSPITAL=1, DOA=7, RACE=1, EXTRICAT=1)
    dead["person"] = dead["person"].filter(VEH_NO=1)
    rows, alone = (read(write_fars(tmp_path / n, t), features="extended").rows for n, t in (("a", tables), ("b", dead)))
    assert_frame_equal(rows.gather_every(2).drop("label"), alone.drop("label"))


def test_codes_from_before_the_codebook_and_a_rider_s_belt(tmp_path):
    rows = with_codes(tmp_path / "a", "vehicle", "SPEEDREL", [0, 1, 9, 9999999999999999], 2010)
    assert rows["SPEEDREL"].to_list() == ["No", "Yes", None, None]
    rider = changed(changed(fars_year(), "vehicle", BODY_TYP=80), "person", REST_USE=20)
    assert read(write_fars(tmp_path / "b", rider)).rows["REST_USE"].null_count() == 80


@pytest.mark.parametrize(
    ("root", "years", "persons"),
    [
        *(("puerto-rico", year, n) for year, n in {2010: 23, 2011: 45, 2012: 30, 2014: 20, 2015: 30}.items()),
        ("virginia-2021-recoded/FARS2021VirginiaCSV.zip", None, 65),
        ("sample-2022-2023-recoded", 2022, 14),
        ("sample-2022-2023-recoded", 2023, 3),
    ],
)
def test_the_real_urban_rear_end_persons(shared, root, years, persons):
    assert len(read(shared / "data/fars" / root, years=years, crashes="urban-rear-end").rows) == persons


def test_all_real_sets_at_once(cli, refused, shared):
    summary = json.loads(cli("data", "fars", "--data.root", shared / "data/fars", "--json"))
    assert [step["left"] for step in summary["steps"]][2:] == [230, summary["rows"], summary["rows"]]
    counts = read(shared / "data/fars", crashes="urban-rear-end").rows["label"].value_counts().sort("label")
    assert counts["count"].to_list() == [54, 8 + 77, 16, 75] and len(summary["variables"]) == 18
    message = refused("data", "fars", "--data.root", shared / "data/fars/national-accident-only")
    assert "no vehicle and no person table" in message and "30,202" in message


def test_each_filter_and_its_count(tmp_path):
    def where(case, value, field, **more):
        return {field: pl.when(ST_CASE=10000 + case, **more).then(value).otherwise(field)}

    tables = fars_year(2013)
    for table in tables:
        tables = changed(tables, table, **where(1, 6, "MAN_COLL"))
    tables = changed(tables, "accident", **where(2, 3, "ROAD_FNC"))
    tables = changed(tables, "vehicle", **where(3, 1, "DR_DRINK", VEH_NO=1), **where(8, 999, "TRAV_SP", VEH_NO=2))
    tables = changed(tables, "person", **where(4, 1, "DRUGS", VEH_NO=2), **where(5, 9, "INJ_SEV", VEH_NO=1))
    # A passenger's drinking excludes nothing, and a pedestrian is no occupant.
    tables = changed(tables, "person", **where(6, 1, "DRINKING", VEH_NO=1), **where(6, 2, "PER_TYP", VEH_NO=1))
    tables["person"] = pl.concat([tables["person"], tables["person"].tail(1).with_columns(pl.col("VEH_NO") * 0)])
    records = read(write_fars(tmp_path, tables))
    assert [count for _, count in records.steps] == [1, 2, 2, 4, 1] and len(records.rows) == 71
    assert records.rows["group"].n_unique() == 36 and records.rows["SPEED"].null_count() == 2
    assert len(read(tmp_path, crashes="all").rows) == 79


def test_downloads_differ_in_folders_letter_case_and_encoding(tmp_path):
    tables = fars_year()
    clean = read(write_fars(tmp_path / "clean", tables)).rows
    named = {name: rows.with_columns(STATENAME=pl.lit("Añasco, PR")) for name, rows in tables.items()}
    named["parkwork"] = tables["vehicle"].select("ST_CASE", "VEH_NO", "MONTH", PIMPACT1="IMPACT1")
    saves = {
        "bom": {"member": "FARS2021NationalCSV/{}.CSV", "edit": lambda text: text.encode("utf-8-sig")},
        "cp1252": {"edit": lambda text: text.replace("\n", "\r\n").encode("cp1252")},
        "resaved": {"edit": lambda text: f"FARS\n\n{text.lower().replace(',', ';')};;;\n".encode()},
    }
    for name, options in saves.items():
        assert_frame_equal(read(write_fars(tmp_path / name, named, **options)).rows, clean)
    for year in (2020, 2021):  # Unpacked beside the zip, and with another year.
        for table, rows in fars_year(year).items():
            rows.write_csv(tmp_path / "clean" / f"{table}_{year}.csv")
    assert_frame_equal(read(tmp_path / "clean", years=2021).rows, clean)
    assert len(read(tmp_path / "clean").rows) == 160


def test_a_table_of_many_blocks_with_line_breaks_in_its_labels(tmp_path):
    tables = fars_year()
    long = changed(tables, "person", NOTE=pl.lit("A road,\nand another. " * 6000))
    assert_frame_equal(read(write_fars(tmp_path / "a", long)).rows, read(write_fars(tmp_path / "b", tables)).rows)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda t: t | {"person": fars_year(2020)["person"]},
            r"person.csv does not fit .* \d+ of 80 rows give another",
        ),
        (lambda t: t | {"vehicle": t["vehicle"].head(50)}, "15 of 40 crashes have too few vehicle rows"),
        (lambda t: t | {"person": t["person"].head(0)}, "40 of 40 crashes have too few person rows"),
        (lambda t: t | {"vehicle": pl.concat([t["vehicle"], fars_year(2020)["vehicle"]])}, "years are mixed"),
        (lambda t: t | {"accident": pl.concat([t["accident"], fars_year(2020)["accident"]])}, "40 in 2020, 40 in 2021"),
        (lambda t: {"accident": t["accident"], "vehicle": t["vehicle"]}, r"no person table.*\(80 vehicle rows"),
        (lambda t: t | {"person": t["person"].drop("INJ_SEV")}, "no column INJ_SEV"),
        (lambda t: changed(t, "person", AIR_BAG=pl.lit("Not Deployed")), "labels .* AIR_BAG in 80 rows"),
        (lambda t: changed(t, "accident", RUR_URB=1), "no person is left.* 80 not on an urban road"),
        (lambda t: changed(t, "accident", YEAR=2009), "before 2010"),
    ],
)
def test_bad_files_are_refused_with_their_counts(tmp_path, edit, message):
    with pytest.raises(UserError, match=message):
        read(write_fars(tmp_path, edit(fars_year())))


def test_a_zip_of_another_year_than_its_name_or_the_option_says(tmp_path):
    (tmp_path / "FARS2020NationalCSV.zip").write_bytes(fars_zip(fars_year(2021)))
    with pytest.raises(UserError, match="named for 2020, but its crashes are 40 in 2021"):
        read(tmp_path)
    assert len(read(tmp_path, skip_bad=True).rows) == 80
    with pytest.raises(UserError, match="tables of 2019"):
        read(tmp_path, skip_bad=True, years="2019,2021")


def test_download(cli, refused, tmp_path):
    site = tmp_path / "site/2021/Puerto Rico"
    site.mkdir(parents=True)
    (site / "FARS2021PuertoRicoCSV.zip").write_bytes(fars_zip(fars_year()))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        command = ["data", "fars", "--download", "--json", f"--data.url=http://127.0.0.1:{server.server_port}"]
        command += ["--data.root", tmp_path / "fars", "--data.years=2021"]
        assert "has no FARS2021NationalCSV.zip" in refused(*command)
        assert json.loads(cli(*command, "--data.area=puerto-rico"))["rows"] == 80
        server.shutdown()
    assert [path.name for path in (tmp_path / "fars").iterdir()] == ["FARS2021PuertoRicoCSV.zip"]
