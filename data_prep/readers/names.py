"""The usual names of coordinates, for files that do not follow the CF conventions."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

LONGITUDE = (
    "longitude",
    "lon",
    "long",
    "lng",
    "nav_lon",
    "lon_rho",
    "xlong",
    "xlon",
    "lons",
    "dec_long_va",
)
LATITUDE = ("latitude", "lat", "nav_lat", "lat_rho", "xlat", "lats", "dec_lat_va")
X = ("x", "easting", "x_coord", "coord_x", "pos_x", "node_x", "xc")
Y = ("y", "northing", "y_coord", "coord_y", "pos_y", "node_y", "yc")
Z = ("z", "z_coord", "coord_z", "pos_z", "node_z", "zc")
TIME = (
    "valid_time", "datetime", "date_time", "timestamp", "date", "datum", "time", "times",
    "time_counter", "ocean_time", "time_utc", "date_utc", "date_gmt", "datetime_utc", "unix_time",
    "epoch", "timestep", "time_step", "frame", "step", "t",
)  # fmt: skip
TRAJECTORY = ("trajectory", "simulation", "sim", "realization", "member", "ensemble", "run")
MEMBER = (*TRAJECTORY, "number", "ens", "member_id", "ensemble_member", "realisation")
"""As the name of a dimension."""
DATE_PARTS = (
    ("year", "yr", "yyyy", "yy"), ("month", "mo", "mm"), ("day", "dy", "dd"), ("hour", "hr", "hh"),
    ("minute", "mn", "mm", "mi", "min"), ("second", "ss", "sec"),
)  # fmt: skip
DAY_OF_YEAR = ("doy", "dayofyear", "jday", "julian_day", "yday")
CLOCK = ("time", "hour", "hhmm")
ZONE = ("tz_cd", "tz", "timezone", "utc_offset")
PARAMETER = (
    "parameter",
    "parameter_name",
    "variable",
    "element",
    "pollutant",
    "datatype",
    "param",
    "parameter_code",
)
VALUE = ("value", "sample_measurement", "arithmetic_mean", "measurement", "data_value", "result")
UNIT = ("units", "unit", "units_of_measure")
LEAD = ("step", "lead", "leadtime", "lead_time", "forecast_period")
VERSION = ("expver",)
STATION = (
    "station_id", "station", "station_code", "site_id", "site", "sensor_id", "sensor", "node_id",
    "node", "id", "station_name", "location", "name", "location_id", "site_no",
)  # fmt: skip
_FLAG = (
    r"(?:^|[\W_])(?:q[acn]|qa/?qc|[mqs]?flags?|qual(?:ity|ifiers?)?|attributes|status|"
    r"valid(?:ity)?|verification|cd|code|mask)(?:$|[\W_])"
)
_COUNTER = r"(?:^|[\W_])(?:id|idx|index|row|record|seq|unnamed|n_?obs\d?|n_?samples|poc)(?:$|[\W_])"
_CALENDAR = (
    "year", "yr", "yyyy", "quarter", "season", "month", "week", "weekofyear", "day", "doy", "jday",
    "dayofyear", "weekday", "dayofweek", "dow", "hour", "minute", "second", *TIME[:-1],
)  # fmt: skip


@lru_cache(maxsize=10_000)
def key(name: object) -> str:
    """Return a name without case, accents, punctuation and a unit in brackets."""
    text = re.sub(r"[(\[].*", "", unicodedata.normalize("NFKD", str(name)).casefold())
    text = "".join(char for char in text if not unicodedata.combining(char))
    return re.sub(r"[\W_]+", "", text)


def find(usual: Iterable[str], names: Iterable[str]) -> str | None:
    """Return the name that is spelled like the first possible of the usual ones."""
    names = list(names)
    spellings = {key(name): name for name in reversed(names)}
    for candidate in usual:
        if key(candidate) in spellings:
            return candidate if candidate in names else spellings[key(candidate)]
    return None


def are_geographic(names: Iterable[str]) -> bool:
    first, second, *more = [*names, "", ""]
    return bool(find(LONGITUDE, [first]) and find(LATITUDE, [second])) and not any(more)


def bookkeeping(name: str) -> str:
    """Return what a field is by its name if that is no measurement, and otherwise nothing."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    if re.search(_FLAG, words):
        return "a flag"
    if re.search(_COUNTER, words):
        return "a counter"
    return "a date" if find(_CALENDAR, [name]) else ""


def flagged_by(flag: str, fields: Iterable[str]) -> list[str]:
    """Return the fields that a flag is named after, as `temp` for `temp_qc`; failing that, all."""
    fields = [name for name in fields if key(name) != key(flag)]
    own = [
        name
        for name in fields
        if re.search(rf"(?i)(^|[\W_]){re.escape(name)}([\W_]|$)", flag) and not bookkeeping(name)
    ]
    return [max(own, key=len)] if own else fields
