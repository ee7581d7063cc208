"""The fields that are read, and DfT's codes for them.

Where a field kept its name and changed its codes, the old and the new ones do not collide, so one list
serves all three generations of files.
"""

from collections.abc import Collection
from dataclasses import dataclass

from roadrisk.datamodules.tabular.expressions import labels


@dataclass(frozen=True)
class Field:
    codes: dict[int, str] | range
    unknown: Collection[int] = ()  # Besides -1, which always means missing.


_DIRECTION = Field(
    labels("0=Parked|1=North|2=North-east|3=East|4=South-east|5=South|6=South-west|7=West|8=North-west"), [9]
)
_HAZARDS = Field(range(22), [9, 99])
_AGE = Field(range(131))
_REFERENCE = Field(range(1, 1000))

COLLISION = {
    "severity": Field(labels("3=slight|2=serious|1=fatal")),
    "police_force": Field(range(1, 100)),
    "number_of_vehicles": Field(range(1, 1000)),
    "number_of_casualties": Field(range(1, 1000)),
    "day_of_week": Field(labels("2=Monday|3=Tuesday|4=Wednesday|5=Thursday|6=Friday|7=Saturday|1=Sunday")),
    "first_road_class": Field(range(1, 7)),
    "road_type": Field(
        labels(
            "1=Roundabout|2=One-way street|3=Dual carriageway|6=Single carriageway|7=Slip road|12=One-way or slip road"
        ),
        [9],
    ),
    "speed_limit": Field(range(81), [99]),
    "light_conditions": Field(
        labels(
            "1=Daylight|4=Darkness, lights lit|5=Darkness, lights unlit|"
            "6=Darkness, no lighting|7=Darkness, lighting unknown"
        )
    ),
    "weather_conditions": Field(
        labels("1=Fine|2=Rain|3=Snow|4=Fine, high winds|5=Rain, high winds|6=Snow, high winds|7=Fog or mist|8=Other"),
        [9],
    ),
    "road_surface_conditions": Field(
        labels("1=Dry|2=Wet or damp|3=Snow|4=Frost or ice|5=Flood|6=Oil or diesel|7=Mud"), [9]
    ),
    "special_conditions_at_site": Field(range(8), [9]),
    "carriageway_hazards": _HAZARDS,
    "carriageway_hazards_historic": _HAZARDS,
    "junction_detail": Field(
        labels(
            "0=No junction|3 13=T or staggered junction|6 16=Crossroads|7 17=More than four arms|8 18=Private entrance|"
            "1 2 5 9 19=Other junction"
        ),
        [99],
    ),
    "urban_or_rural_area": Field(labels("1=Urban|2=Rural"), [3]),
}
VEHICLE = {
    "vehicle_reference": _REFERENCE,
    "vehicle_type": Field(
        labels(
            "1=Pedal cycle|2 3 4 5 23 97 103 104 105 106=Motorcycle|8 9 108 109=Car|10 11 110=Bus or minibus|19=Van|"
            "20 21 98 113=Heavy goods vehicle|33=Powered personal transporter|16 17 18 22 90=Other"
        ),
        [99],
    ),
    "towing_and_articulation": Field(
        labels("0=None|1=Articulated|2=Several trailers|3=Caravan|4=Single trailer|5=Other tow"), [9]
    ),
    "vehicle_manoeuvre": Field(
        labels(
            "1=Reversing|2 20=Parked or parking|3 8 10=Waiting|4=Slowing or stopping|5=Moving off|6=U-turn|"
            "7=Turning left|"
            "9=Turning right|11 12=Changing lane|13 14 15=Overtaking|16 17 18 19=Going ahead"
        ),
        [99],
    ),
    "vehicle_direction_from": _DIRECTION,
    "vehicle_direction_to": _DIRECTION,
    "skidding_and_overturning": Field(
        labels("0=None|1=Skidded|2=Skidded and overturned|3=Jackknifed|4=Jackknifed and overturned|5=Overturned"), [9]
    ),
    "vehicle_leaving_carriageway": Field(range(9), [9]),
    "hit_object_off_carriageway": Field(range(12), [99]),
    "first_point_of_impact": Field(range(5), [9]),
    "sex_of_driver": Field(labels("1=Male|2=Female"), [3]),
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
