"""The paper's 26 variables, and the extended ones. No field that follows from the outcome is among them."""

from typing import NamedTuple

import holidays
import polars as pl

from datamodules.tabular.records import Variable
from datamodules.tabular.stats19.codes import COLLISION, SPECIAL_CONDITIONS, VEHICLE

FIRST_SCOTTISH_FORCE = 91
SEASONS = {month: ("Winter", "Spring", "Summer", "Autumn")[month % 12 // 3] for month in range(1, 13)}
IMPACTS = {"offside": 3, "nearside": 4, "front": 1, "rear": 2}


class Made(NamedTuple):
    variable: Variable
    expression: pl.Expr


def _number(name: str, title: str, value: pl.Expr | None = None) -> Made:
    return Made(Variable(name, title), (pl.col(name) if value is None else value).alias(name))


def _category(name: str, title: str, code: pl.Expr | None = None, labels: dict[int, str] | None = None) -> Made:
    labels = labels or dict((COLLISION | VEHICLE)[name].codes)  # type: ignore[arg-type]
    categories = tuple(dict.fromkeys(labels.values()))
    value = (pl.col(name) if code is None else code).replace_strict(
        labels, default=None, return_dtype=pl.Enum(categories)
    )
    return Made(Variable(name, title, categories), value.alias(name))


def _flag(name: str, title: str, holds: pl.Expr) -> Made:
    return _category(name, title, holds.cast(pl.Int8), {0: "No", 1: "Yes"})


def _is_type(label: str) -> pl.Expr:
    codes: dict[int, str] = VEHICLE["vehicle_type"].codes  # type: ignore[assignment]
    return pl.col("vehicle_type").is_in([code for code in codes if codes[code] == label])


def _is_holiday(years: list[int]) -> pl.Expr:
    england, scotland = (
        pl.col("day").is_in(list(holidays.country_holidays("GB", part, years))) for part in ("ENG", "SCT")
    )
    return pl.when(pl.col("police_force") >= FIRST_SCOTTISH_FORCE).then(scotland).otherwise(england)


def paper_variables(years: list[int]) -> list[Made]:
    """In the order of the paper's Table 1, on a collision joined to its first vehicle."""
    hazard = pl.col("carriageway_hazards")
    # The newest files fold the special conditions into the hazards. Older ones say nothing of them there.
    moved = hazard.replace_strict(
        {code: code if code in SPECIAL_CONDITIONS else 0 for code in range(11, 22)}, default=None
    )
    special = pl.coalesce("special_conditions_at_site", moved, pl.when(pl.col("new_codes") & (hazard == 0)).then(0))
    return [
        _number("number_of_vehicles", "Number of vehicles"),
        _number("number_of_casualties", "Number of casualties"),
        _number("year", "Year"),
        _category("season", "Season", pl.col("day").dt.month(), SEASONS),
        _category("day_of_week", "Day of week"),
        _flag("holiday", "Holiday", _is_holiday(years)),
        _number("hour", "Hour"),
        _number("age_of_driver", "Age of driver"),
        _category("sex_of_driver", "Sex of driver"),
        _category("light_conditions", "Light conditions"),
        _category("weather_conditions", "Weather conditions"),
        _flag(
            "previous_accident", "Previous accident", pl.coalesce("carriageway_hazards_historic", hazard).is_in([3, 18])
        ),
        _category("special_conditions", "Special conditions", special, SPECIAL_CONDITIONS),
        _flag("van", "Van", _is_type("Van")),
        _category("towing_and_articulation", "Towing and articulation"),
        _number("age_of_vehicle", "Age of vehicle"),
        _category("vehicle_direction_from", "Vehicle direction from"),
        _category("vehicle_direction_to", "Vehicle direction to"),
        _category("skidding_and_overturning", "Skidding and overturning"),
        *(
            _flag(f"{side}_impact", f"{side.title()} impact", pl.col("first_point_of_impact") == code)
            for side, code in IMPACTS.items()
        ),
        _category("road_type", "Road type"),
        _number("speed_limit", "Speed limit"),
        _category("road_surface_conditions", "Road surface conditions"),
    ]


def _any(name: str, title: str, holds: pl.Expr) -> Made:
    """Missing only where it is for every row."""
    return _flag(name, title, holds.max())


_FRONT = pl.col("first_point_of_impact") == IMPACTS["front"]
# On a collision joined to its first vehicle; over all of its vehicles; over all of its casualties.
EXTENDED_COLLISION = [
    _category("vehicle_type", "Type of first vehicle"),
    _category("vehicle_manoeuvre", "Manoeuvre of first vehicle"),
    _category("junction_detail", "Junction"),
    _category("urban_or_rural_area", "Urban or rural"),
]
EXTENDED_VEHICLES = [
    _any("any_motorcycle", "Motorcycle involved", _is_type("Motorcycle")),
    _any("any_pedal_cycle", "Pedal cycle involved", _is_type("Pedal cycle")),
    _any("any_heavy_goods", "Heavy goods vehicle involved", _is_type("Heavy goods vehicle")),
    _any("any_bus", "Bus involved", _is_type("Bus or minibus")),
    _any("any_left_carriageway", "A vehicle left the carriageway", pl.col("vehicle_leaving_carriageway") > 0),
    _any("any_hit_object", "A vehicle hit a roadside object", pl.col("hit_object_off_carriageway") > 0),
    _any("any_overturned", "A vehicle overturned", pl.col("skidding_and_overturning").is_in([2, 4, 5])),
    _any("any_rear_impact", "A vehicle was hit from behind", pl.col("first_point_of_impact") == IMPACTS["rear"]),
    _number("front_impacts", "Vehicles with a front impact", pl.when(_FRONT.count() > 0).then(_FRONT.sum())),
    _number("youngest_driver", "Age of youngest driver", pl.col("age_of_driver").min()),
    _number("oldest_driver", "Age of oldest driver", pl.col("age_of_driver").max()),
    _number("oldest_vehicle", "Age of oldest vehicle", pl.col("age_of_vehicle").max()),
]
EXTENDED_CASUALTIES = [
    _any("any_pedestrian", "Pedestrian hurt", pl.col("casualty_class") == 3),
    _number("oldest_casualty", "Age of oldest casualty", pl.col("age_of_casualty").max()),
]
