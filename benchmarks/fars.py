"""`roadrisk data fars` on generated zips of national size, beside a bare polars read, and pandas on our columns."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.process import timed
from benchmarks.targets import record
from roadrisk.datamodules.tabular.fars_variables import FIELDS

CRASHES = 38_000
SHAPES = {"accident": (1, 80), "vehicle": (2, 200), "person": (2, 126)}  # Rows per crash, and columns.
BARE = """
import sys, zipfile, polars
for archive in map(zipfile.ZipFile, sys.argv[1:]):
    for member in archive.namelist():
        polars.read_csv(archive.read(member), infer_schema=False)
"""
PANDAS = f"""
import sys, zipfile, pandas
for path in sys.argv[1:]:
    for table, fields in {FIELDS}.items():
        wanted = ["ST_CASE", *fields.upper().split()]
        pandas.read_csv(zipfile.ZipFile(path).open(table + ".csv"), usecols=wanted, encoding="cp1252")
"""


def generate(root: Path, years: range) -> None:
    """Half of the columns are labels, as in the files since 2015. Only the accident table differs between years."""
    rng, tables = np.random.default_rng(0), {}
    labels = pl.Series(["Not Applicable", "No Driver Present/Unknown if Driver Present", "Not Reported", "None"])
    for table, (each, width) in SHAPES.items():
        case = np.arange(CRASHES).repeat(each)
        codes = {name.upper(): rng.integers(0, 5, len(case)) for name in FIELDS[table].split()}
        codes |= {f"OTHER{i}": rng.integers(0, 99, len(case)) for i in range(width // 2 - len(codes))}
        rows = pl.DataFrame(codes | {f"{name}NAME": labels.gather(codes[name] // 90) for name in codes})
        own = {"VE_FORMS": 2, "PERMVIT": 2} if table == "accident" else {"VEH_NO": pl.int_range(pl.len()) % 2 + 1}
        tables[table] = rows.with_columns(ST_CASE=case + 10_001, **own)
    with zipfile.ZipFile(common := root.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for table in ("vehicle", "person"):
            archive.writestr(f"{table}.csv", tables[table].write_csv())
    root.mkdir()
    for year in years:
        path = shutil.copy(common, root / f"FARS{year}NationalCSV.zip")
        with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr("accident.csv", tables["accident"].with_columns(YEAR=year).write_csv())


def run(scratch: Path) -> None:
    for years in (range(2023, 2024), range(2010, 2024)):
        generate(root := scratch / str(len(years)), years)
        seconds, memory = timed("-m", "roadrisk", "data", "fars", "--data.root", root, "--data.crashes", "all")
        bare, pandas = (timed("-c", script, *root.iterdir())[0] for script in (BARE, PANDAS))
        size = f"{len(years)} x {2 * CRASHES:,} persons"
        print(f"{size}: {seconds:.1f} s and {memory:.2f} GB; {pandas / seconds:.1f}x as fast as pandas")
        record(f"Reading FARS, {size}, over a bare read", seconds / bare, at_most=3)
