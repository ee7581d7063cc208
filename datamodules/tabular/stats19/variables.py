"""The paper's 26 variables, and the extended ones. No field that follows from the outcome is among them."""

import holidays
import polars as pl

from roadrisk.datamodules.tabular.dates import SEASONS
from roadrisk.datamodules.tabular.expressions import Made, category, flag, number
from roadrisk.datamodules.tabular.stats19.codes import COLLISION, SPECIAL_CONDITIONS, VEHICLE

FIRST_SCOTTISH_FORCE = 91
IMPACTS = {"offside": 3, "nearside": 4, "front": 1, "rear": 2}


def _coded(name: str, title: str) -> Made:
    return category(name, title, pl.col(name), (COLLISION | VEHICLE)[name].codes)  # type: ignore[arg-type]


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
        number("number_of_vehicles", "Number of vehicles"),
        number("number_of_casualties", "Number of casualties"),
        number("year", "Year"),
        category("season", "Season", pl.col("day").dt.month(), SEASONS),
        _coded("day_of_week", "Day of week"),
        flag("holiday", "Holiday", _is_holiday(years)),
        number("hour", "Hour"),
        number("age_of_driver", "Age of driver"),
        _coded("sex_of_driver", "Sex of driver"),
        _coded("light_conditions", "Light conditions"),
        _coded("weather_conditions", "Weather conditions"),
        flag(
            "previous_accident", "Previous accident", pl.coalesce("carriageway_hazards_historic", hazard).is_in([3, 18])
        ),
        category("special_conditions", "Special conditions", special, SPECIAL_CONDITIONS),
        flag("van", "Van", _is_type("Van")),
        _coded("towing_and_articulation", "Towing and articulation"),
        number("age_of_vehicle", "Age of vehicle"),
        _coded("vehicle_direction_from", "Vehicle direction from"),
        _coded("vehicle_direction_to", "Vehicle direction to"),
        _coded("skidding_and_overturning", "Skidding and overturning"),
        *(
            flag(f"{side}_impact", f"{side.title()} impact", pl.col("first_point_of_impact") == code)
            for side, code in IMPACTS.items()
        ),
        _coded("road_type", "Road type"),
        number("speed_limit", "Speed limit"),
        _coded("road_surface_conditions", "Road surface conditions"),
    ]


def _any(name: str, title: str, holds: pl.Expr) -> Made:
    """Missing only where it is for every row."""
    return flag(name, title, holds.max())


_FRONT = pl.col("first_point_of_impact") == IMPACTS["front"]
# On a collision joined to its first vehicle; over all of its vehicles; over all of its casualties.
EXTENDED_COLLISION = [
    _coded("vehicle_type", "Type of first vehicle"),
    _coded("vehicle_manoeuvre", "Manoeuvre of first vehicle"),
    _coded("junction_detail", "Junction"),
    _coded("urban_or_rural_area", "Urban or rural"),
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
    number("front_impacts", "Vehicles with a front impact", pl.when(_FRONT.count() > 0).then(_FRONT.sum())),
    number("youngest_driver", "Age of youngest driver", pl.col("age_of_driver").min()),
    number("oldest_driver", "Age of oldest driver", pl.col("age_of_driver").max()),
    number("oldest_vehicle", "Age of oldest vehicle", pl.col("age_of_vehicle").max()),
]
EXTENDED_CASUALTIES = [
    _any("any_pedestrian", "Pedestrian hurt", pl.col("casualty_class") == 3),
    number("oldest_casualty", "Age of oldest casualty", pl.col("age_of_casualty").max()),
]
