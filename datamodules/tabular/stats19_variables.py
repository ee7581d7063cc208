"""The STATS19 fields that are read, DfT's codes for them, and the paper's 26 variables and the extended ones.

Where a field kept its name and changed its codes, the old and the new ones do not collide, so one list
serves all three generations of files. No field that follows from the outcome is among the variables.
"""

from collections.abc import Collection

import holidays
import polars as pl

from roadrisk.datamodules.tabular.dates import SEASONS
from roadrisk.datamodules.tabular.expressions import Made, category, flag, labels, number

FIRST_SCOTTISH_FORCE = 91
IMPACTS = {"offside": 3, "nearside": 4, "front": 1, "rear": 2}


class Field:
    """Its codes, as a range or with their labels, and those for unknown besides -1, which always means missing."""

    def __init__(self, codes: str | range, unknown: Collection[int] = ()) -> None:
        self.codes = labels(codes) if isinstance(codes, str) else {code: str(code) for code in codes}
        self.unknown = unknown


_DIRECTION = Field("0=Parked|1=North|2=North-east|3=East|4=South-east|5=South|6=South-west|7=West|8=North-west", [9])
_HAZARDS = Field(range(22), [9, 99])
_AGE = Field(range(131))
_REFERENCE = Field(range(1, 1000))

COLLISION = {
    "severity": Field("3=slight|2=serious|1=fatal"),
    "police_force": Field(range(1, 100)),
    "number_of_vehicles": Field(range(1, 1000)),
    "number_of_casualties": Field(range(1, 1000)),
    "day_of_week": Field("2=Monday|3=Tuesday|4=Wednesday|5=Thursday|6=Friday|7=Saturday|1=Sunday"),
    "first_road_class": Field(range(1, 7)),
    "road_type": Field(
        "1=Roundabout|2=One-way street|3=Dual carriageway|6=Single carriageway|7=Slip road|12=One-way or slip road", [9]
    ),
    "speed_limit": Field(range(81), [99]),
    "light_conditions": Field(
        "1=Daylight|4=Darkness, lights lit|5=Darkness, lights unlit|"
        "6=Darkness, no lighting|7=Darkness, lighting unknown"
    ),
    "weather_conditions": Field(
        "1=Fine|2=Rain|3=Snow|4=Fine, high winds|5=Rain, high winds|6=Snow, high winds|7=Fog or mist|8=Other", [9]
    ),
    "road_surface_conditions": Field("1=Dry|2=Wet or damp|3=Snow|4=Frost or ice|5=Flood|6=Oil or diesel|7=Mud", [9]),
    "special_conditions_at_site": Field(range(8), [9]),
    "carriageway_hazards": _HAZARDS,
    "carriageway_hazards_historic": _HAZARDS,
    "junction_detail": Field(
        "0=No junction|3 13=T or staggered junction|6 16=Crossroads|7 17=More than four arms|8 18=Private entrance|"
        "1 2 5 9 19=Other junction",
        [99],
    ),
    "urban_or_rural_area": Field("1=Urban|2=Rural", [3]),
}
VEHICLE = {
    "vehicle_reference": _REFERENCE,
    "vehicle_type": Field(
        "1=Pedal cycle|2 3 4 5 23 97 103 104 105 106=Motorcycle|8 9 108 109=Car|10 11 110=Bus or minibus|19=Van|"
        "20 21 98 113=Heavy goods vehicle|33=Powered personal transporter|16 17 18 22 90=Other",
        [99],
    ),
    "towing_and_articulation": Field(
        "0=None|1=Articulated|2=Several trailers|3=Caravan|4=Single trailer|5=Other tow", [9]
    ),
    "vehicle_manoeuvre": Field(
        "1=Reversing|2 20=Parked or parking|3 8 10=Waiting|4=Slowing or stopping|5=Moving off|6=U-turn|7=Turning left|"
        "9=Turning right|11 12=Changing lane|13 14 15=Overtaking|16 17 18 19=Going ahead",
        [99],
    ),
    "vehicle_direction_from": _DIRECTION,
    "vehicle_direction_to": _DIRECTION,
    "skidding_and_overturning": Field(
        "0=None|1=Skidded|2=Skidded and overturned|3=Jackknifed|4=Jackknifed and overturned|5=Overturned", [9]
    ),
    "vehicle_leaving_carriageway": Field(range(9), [9]),
    "hit_object_off_carriageway": Field(range(12), [99]),
    "first_point_of_impact": Field(range(5), [9]),
    "sex_of_driver": Field("1=Male|2=Female", [3]),
    "age_of_driver": _AGE,
    "age_of_vehicle": Field(range(151)),
}
CASUALTY = {
    "vehicle_reference": _REFERENCE,
    "casualty_reference": _REFERENCE,
    "casualty_class": Field(range(1, 4)),
    "age_of_casualty": _AGE,
}
FIELDS = {"collision": COLLISION, "vehicle": VEHICLE, "casualty": CASUALTY}

# The old special conditions, and the hazard codes that they became.
SPECIAL_CONDITIONS = labels(
    "0=None|1 2 11=Defective signals|3 12=Defective signs or markings|4 13=Roadworks|5 21=Defective surface|"
    "6 14=Oil or diesel|7 15=Mud"
)


def _coded(name: str, title: str) -> Made:
    return category(name, title, pl.col(name), (COLLISION | VEHICLE)[name].codes)


def _is_type(label: str) -> pl.Expr:
    codes = VEHICLE["vehicle_type"].codes
    return pl.col("vehicle_type").is_in([code for code in codes if codes[code] == label])


def _is_holiday(years: list[int]) -> pl.Expr:
    on = {part: pl.col("day").is_in(list(holidays.country_holidays("GB", part, years))) for part in ("ENG", "SCT")}
    return pl.when(pl.col("police_force") >= FIRST_SCOTTISH_FORCE).then(on["SCT"]).otherwise(on["ENG"])


def paper_variables(years: list[int]) -> list[Made]:
    """In the order of the paper's Table 1, on a collision joined to its first vehicle."""
    hazard, impact = pl.col("carriageway_hazards"), pl.col("first_point_of_impact")
    # The newest files fold the special conditions into the hazards. Older ones say nothing of them there.
    moved = hazard.replace_strict({c: c if c in SPECIAL_CONDITIONS else 0 for c in range(11, 22)}, default=None)
    special = pl.coalesce("special_conditions_at_site", moved, pl.when(pl.col("new_codes") & (hazard == 0)).then(0))
    previous_accident = pl.coalesce("carriageway_hazards_historic", hazard).is_in([3, 18])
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
        flag("previous_accident", "Previous accident", previous_accident),
        category("special_conditions", "Special conditions", special, SPECIAL_CONDITIONS),
        flag("van", "Van", _is_type("Van")),
        _coded("towing_and_articulation", "Towing and articulation"),
        number("age_of_vehicle", "Age of vehicle"),
        _coded("vehicle_direction_from", "Vehicle direction from"),
        _coded("vehicle_direction_to", "Vehicle direction to"),
        _coded("skidding_and_overturning", "Skidding and overturning"),
        *(flag(f"{side}_impact", f"{side.title()} impact", impact == code) for side, code in IMPACTS.items()),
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
