"""`roadrisk data stats19` on generated files of DfT's width, beside a bare polars read of them."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.process import timed
from benchmarks.targets import record
from roadrisk.datamodules.tabular.stats19_variables import FIELDS

PER_YEAR = 200_000
WIDTHS = {"collision": 44, "vehicle": 32}
BARE = """
import polars, sys
for path in sys.argv[1:]:
    polars.scan_csv(path, infer_schema=False).filter(collision_year="2020").collect(engine="streaming")
"""


def generate(root: Path, years: range) -> None:
    """One year's rows, written again under each year, with two vehicles per collision."""
    root.mkdir()
    rng = np.random.default_rng(0)
    for table, width in WIDTHS.items():
        number = np.arange(PER_YEAR).repeat(2 if table == "vehicle" else 1)
        columns = {name: rng.choice(list(field.codes), len(number)) for name, field in FIELDS[table].items()}
        columns |= {f"other_{i}": rng.integers(0, 999, len(number)) for i in range(width - len(columns) - 5)}
        rows = pl.DataFrame(columns).with_columns(collision_ref_no=pl.Series(number).cast(pl.String).str.zfill(9))
        with (root / f"{table}.csv").open("wb") as file:
            for year in years:
                own = {"vehicle_reference": pl.int_range(pl.len()) % 2 + 1}
                if table == "collision":
                    own = {"date": pl.lit(f"13/06/{year}"), "time": pl.lit("17:30"), "day_of_week": pl.lit(-1)}
                    own["number_of_vehicles"] = pl.lit(2)
                own |= {"collision_index": f"{year}" + pl.col("collision_ref_no"), "collision_year": pl.lit(year)}
                rows.with_columns(**own).write_csv(file, include_header=year == years[0])


def run(scratch: Path) -> None:
    for years in (range(2020, 2021), range(1979, 2025)):
        root = scratch / str(len(years))
        generate(root, years)
        files = sorted(root.iterdir())
        bare, _ = timed("-c", BARE, *files)
        seconds, memory = timed("-m", "roadrisk", "data", "stats19", "--data.root", root, "--data.years", "2020")
        size = f"one year of {len(years) * PER_YEAR:,} collisions ({sum(f.stat().st_size for f in files) / 1e9:.1f} GB)"
        print(f"{size}: {seconds:.1f} s")
        record(f"Reading STATS19, {size}, over a bare read", seconds / bare, at_most=3)
        record(f"Reading STATS19, {size}, peak GB", memory, at_most=4)
