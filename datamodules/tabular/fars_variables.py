"""The CNN-XGBoost paper's 18 variables (its Table 1) and four classes (Table 2), and the extended variables.

Where a field's codes changed between years, the old and the new do not collide, so one list serves all years.
A code that is not listed is unknown, or has no place among the paper's categories, and is missing.
"""

import polars as pl

from roadrisk.datamodules.tabular.expressions import Made, category, flag, labels, number

FIELDS = {
    "accident": "year month day hour day_week man_coll rur_urb road_fnc weather lgt_cond ve_forms permvit",
    "vehicle": "veh_no trav_sp impact1 fire_exp valign speedrel vprofile body_typ p_crash3 vtrafway vtrafcon gvwr "
    "gvwr_from vsurcond dr_drink mod_year rollover deformed vspd_lim p_crash1",
    "person": "veh_no per_no per_typ inj_sev age air_bag rest_use drinking drugs sex seat_pos ejection",
}
# The codes that NHTSA has published up to 2023.
PUBLISHED = (
    "man_coll 0-2 6-11 98 99|rur_urb 1 2 6 8 9|weather 0-8 10-12 98 99|lgt_cond 1-9|fire_exp 0 1|valign 0-4 8 9|"
    "impact1 0-14 18-20 55 61-63 77 81-83 98 99|speedrel 0-5 8 9|vprofile 0-6 8 9|p_crash3 0-12 15 16 98 99|"
    "body_typ 1-17 19-22 28-34 39-42 45 48-52 55 58-68 71-73 78-99|vtrafway 0-9|gvwr_from 11-18 98 99|"
    "vtrafcon 0-4 7-9 20 21 23 28 29 40 50 65 97-99|vsurcond 0-8 10 11 98 99|rollover 0-3 8 9|deformed 0 2 4 6-9|"
    "p_crash1 0-17 98 99|inj_sev 0-6 8 9|air_bag 0-3 7-9 20 28 97-99|rest_use 0-8 10-12 16 17 19 20 29 96-99|"
    "sex 1 2 8 9|seat_pos 0 11-13 18 19 21-23 28 29 31-33 38 39 41-43 48-56 98 99|ejection 0-3 7-9"
)
CODES = {name: list(labels(f"{codes}=")) for name, codes in (field.split(" ", 1) for field in PUBLISHED.split("|"))}
SEVERITIES = labels("0=none|1 2=minor|3=serious|4=fatal")
CLASSES = tuple(dict.fromkeys(SEVERITIES.values()))
LABEL = pl.col("inj_sev").replace_strict({c: CLASSES.index(name) for c, name in SEVERITIES.items()}, default=None)

CRASH = ("year", "st_case")
REAR_END = pl.col("man_coll") == 1
URBAN = pl.coalesce(pl.col("rur_urb") == 2, pl.col("road_fnc").is_between(11, 19))
# Over the vehicles of a crash, and over its persons.
DRINKING_DRIVER = (pl.col("dr_drink") == 1).any()
IMPAIRED_DRIVER = ((pl.col("per_typ") == 1) & ((pl.col("drinking") == 1) | (pl.col("drugs") == 1))).any()

_FRONT, _REAR = 12, 6  # On the clock.
_MPH = pl.when(pl.col("trav_sp") <= 151).then("trav_sp").when(pl.col("trav_sp") == 997).then(152)


def _coded(name: str, title: str, field: str | pl.Expr, codes: str) -> Made:
    return category(name, title, pl.col(field) if isinstance(field, str) else field, labels(codes))


def _speed_of_first(impact: int) -> pl.Expr:
    return _MPH.sort_by("veh_no").filter(pl.col("impact1").sort_by("veh_no") == impact).first()


# Over the vehicles of a crash: the striking one's speed less the struck one's.
RELATIVE_SPEED = _speed_of_first(_FRONT) - _speed_of_first(_REAR)

# Over the vehicles of a crash: how many are buses, or trucks of over 10,000 lb.
_HEAVY = pl.col("body_typ").is_between(50, 78).fill_null(False)
HEAVY_VEHICLES = _HEAVY.sum()

# Until 2018 a rider had a helmet code, and since then "none used". Neither says anything about a belt.
_BELT = pl.when(~pl.col("body_typ").is_between(80, 89).fill_null(False)).then("rest_use")
_WEIGHT = pl.coalesce("gvwr_from", "gvwr")  # Until 2019 only heavy vehicles had to be rated, and the others are 0.
_WEIGHTS = "0 1 11 12=Up to 10,000 lb|2 13-16=10,001 to 26,000 lb|3 17 18=Over 26,000 lb"
# On a person joined to their vehicle and their crash.
VARIABLES = [
    number("AGE", "Age", pl.when(pl.col("age") <= 120).then("age")),
    number("SPEED", "Relative speed (mph)", pl.col("relative_speed")),
    _coded("FIRE", "Fire", "fire_exp", "0=No|1=Yes"),
    _coded("AIR_BAG", "Air bag", "air_bag", "0 20 28=Not deployed|1-3 7-9=Deployed"),
    _coded("REST_USE", "Seat belt", _BELT, "1-4 6 8 10-12=Used|7 20=Not used"),
    _coded("WKDY", "Day", "day_week", "2-6=Working day|1 7=Rest day"),
    _coded("VALIGN", "Alignment", "valign", "1=Straight|2-4=Curve"),
    _coded("SPEEDREL", "Speeding", "speedrel", "0=No|1-5=Yes"),
    _coded("VPROFILE", "Gradient", "vprofile", "1=Level|2 5 6=Slope|3 4=Crest or sag"),
    _coded("BDYTYP", "Vehicle type", "body_typ", "1-13 17=Car|14-16 19=SUV|20-48 60-79=Van or truck"),
    _coded("PCRASH", "Avoidance", "p_crash3", "2-4 15 16=Braking|6 7=Steering|8 9=Braking and steering|1=None"),
    _coded("VTRAFWAY", "Trafficway", "vtrafway", "4 6=One-way or ramp|1 5=Two-way, undivided|2 3 7=Two-way, divided"),
    _coded("VTRAFCON", "Traffic control", "vtrafcon", "0=None|1-9=Signal|20-40=Sign"),
    _coded("GVWR", "Weight rating", _WEIGHT, _WEIGHTS),
    _coded("WEATHR", "Weather", "weather", "1=Clear|10=Cloudy|5=Fog|2=Rain|4 11=Snow"),
    _coded("LGTCON", "Light", "lgt_cond", "1=Daylight|4 5=Dawn or dusk|3=Dark, lit|2=Dark, unlit"),
    _coded("VSURCOND", "Surface", "vsurcond", "1=Dry|2=Wet|6=Water|3 10=Snow or slush|4=Ice"),
    _coded("HOUR", "Time of day", "hour", "6-9=6-10 h|10-14=10-15 h|15-17=15-18 h|18-20=18-21 h|21-23 0-5=21-6 h"),
]

_SEATS = "11=Front left|12 13 18 19=Other front|21-49=Rear|50-56=Cargo area or outside"
_BODIES = "80-89=Motorcycle|1-13 17=Car|14-16 19=SUV|20-29=Van|30-48=Pickup or light truck|50-59=Bus|60-78=Heavy truck"
_IMPACTS = "0=No collision|11 12 1=Front|2-4 81-83=Right|5-7=Rear|8-10 61-63=Left|13 14=Top or underside"
_MOVEMENTS = "1 3 4=Going ahead|14=In a curve|2=Slowing|5 7=Stopped|6 15 16=Passing or changing lane|10-12=Turning"
_MODEL_YEAR = pl.when(pl.col("mod_year").is_between(1900, 2200)).then("mod_year")
# Nothing counts people: every crash here has a death, so whoever was alone in one is dead.
EXTENDED = [
    _coded("SEX", "Sex", "sex", "1=Male|2=Female"),
    _coded("SEAT_POS", "Seat", "seat_pos", _SEATS),
    _coded("EJECTION", "Ejection", "ejection", "0=No|2=Partly|1 3=Wholly, or to an unknown degree"),
    _coded("BODY_TYP", "Body", "body_typ", _BODIES),
    _coded("IMPACT1", "First impact", "impact1", _IMPACTS),
    _coded("ROLLOVER", "Rollover", "rollover", "0=No|1-3 9=Yes"),
    _coded("DEFORMED", "Damage", "deformed", "0=None|2=Minor|4=Functional|6=Disabling"),
    _coded("P_CRASH1", "Movement before", "p_crash1", _MOVEMENTS),
    _coded("MAN_COLL", "Collision", "man_coll", "0=With no moving vehicle|1=Rear-end|2=Head-on|6=Angle|7 8=Sideswipe"),
    number("TRAV_SP", "Own speed (mph)", _MPH),
    number("VSPD_LIM", "Speed limit (mph)", pl.when(pl.col("vspd_lim").is_between(5, 95)).then("vspd_lim")),
    number("VEH_AGE", "Age of vehicle", (pl.col("year") - _MODEL_YEAR).clip(0)),
    number("VE_FORMS", "Number of vehicles", pl.col("ve_forms")),
    flag("OTHER_HEAVY", "Another vehicle is a bus or heavy truck", pl.col("heavy_vehicles") > _HEAVY.cast(pl.Int8)),
]
