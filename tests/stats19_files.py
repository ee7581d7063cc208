"""Generated STATS19 tables, in each generation of DfT's headers."""

from datetime import date, timedelta

import numpy as np
import polars as pl


def tables(year=2017, count=60, seed=0, generation="snake"):
    """The same collisions for a seed, whatever the generation. Every third is off the highways."""
    rng, i = np.random.default_rng(seed), np.arange(count)
    days = [date(year, 1, 1) + timedelta(int(n)) for n in rng.integers(0, 365, count)]
    reference = [f"06E{n:06d}" if n % 2 else f"01{n:07d}" for n in i]
    key = {"accident_index": [f"{year}{r}" for r in reference], "accident_year": year, "accident_reference": reference}
    collisions = pl.DataFrame(
        key
        | {
            "police_force": 1,
            "accident_severity": rng.choice([1, 2, 3], count, p=[0.2, 0.3, 0.5]),
            "number_of_vehicles": 2,
            "number_of_casualties": 1,
            "date": [f"{day:%d/%m/%Y}" for day in days],
            "day_of_week": [day.isoweekday() % 7 + 1 for day in days],
            "time": [f"{hour:02d}:15" for hour in i % 24],
            "first_road_class": np.array([1, 3, 3])[i % 3],
            "speed_limit": np.array([70, 50, 40])[i % 3],
            "road_type": rng.choice([1, 3, 6, 9], count),
            "light_conditions": rng.choice([1, 4, 6, -1], count),
            "weather_conditions": rng.choice([1, 2, 9], count),
            "road_surface_conditions": rng.choice([1, 2], count),
            "special_conditions_at_site": np.array([4, 0, 0, 0, 0])[i % 5],
            "carriageway_hazards": np.array([0, 3, 0, 0, 2])[i % 5],
            "junction_detail": np.array([0, 3])[i % 2],
            "urban_or_rural_area": 2,
        }
    )
    vehicle = {"towing_and_articulation": 0, "vehicle_manoeuvre": 18, "skidding_and_overturning": 0, "sex_of_driver": 1}
    vehicles = pl.concat(
        pl.DataFrame(
            key
            | vehicle
            | {"vehicle_reference": number, "vehicle_type": kind, "first_point_of_impact": impact}
            | {"age_of_driver": rng.integers(17, 90, count), "age_of_vehicle": rng.integers(-1, 9, count)}
            | {"vehicle_direction_from": 1, "vehicle_direction_to": 5}
        )
        for number, kind, impact in ((2, 5, 2), (1, 9, 1))
    )
    casualty = {"vehicle_reference": 1, "casualty_reference": 1, "casualty_class": 1, "age_of_casualty": 40}
    result = {"collision": collisions, "vehicle": vehicles, "casualty": pl.DataFrame(key | casualty)}
    return {name: GENERATIONS[generation](table) for name, table in result.items()}


def _legacy(table):
    table = table.drop(
        "accident_year", "accident_reference", "vehicle_direction_from", "vehicle_direction_to", strict=False
    )
    return table.rename(lambda name: name.title().replace("First_", "1st_"))


def _collision(table):
    if "carriageway_hazards" in table.columns:
        hazards = (
            pl.when(pl.col("special_conditions_at_site") == 4)
            .then(13)
            .otherwise(pl.col("carriageway_hazards").replace({3: 18, 2: 17}))
        )
        table = table.with_columns(
            pl.col("junction_detail").replace(3, 13),
            carriageway_hazards=hazards,
            special_conditions_at_site=-1,
            carriageway_hazards_historic=-1,
        )
    if "vehicle_manoeuvre" in table.columns:
        table = table.with_columns(vehicle_manoeuvre=19)
    return table.rename(
        lambda name: name.replace("accident_reference", "accident_ref_no").replace("accident_", "collision_")
    )


GENERATIONS = {"legacy": _legacy, "snake": lambda table: table, "collision": _collision}


def write(folder, tables, label="", **options):
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.write_csv(folder / f"{name}{label}.csv", **options)
    return folder
