"""The usual names of coordinates, for files that do not follow the CF conventions."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

LONGITUDE = ("longitude", "lon", "long", "lng", "nav_lon", "lon_rho", "xlong", "xlon", "lons")
LATITUDE = ("latitude", "lat", "nav_lat", "lat_rho", "xlat", "lats")
X = ("x", "easting", "x_coord", "coord_x", "pos_x", "node_x", "xc")
Y = ("y", "northing", "y_coord", "coord_y", "pos_y", "node_y", "yc")
Z = ("z", "z_coord", "coord_z", "pos_z", "node_z", "zc")
TIME = (
    "valid_time", "datetime", "date_time", "timestamp", "date", "datum", "time", "times",
    "time_counter", "ocean_time", "time_utc", "timestep", "time_step", "frame", "step", "t",
)  # fmt: skip
TRAJECTORY = ("trajectory", "simulation", "sim", "realization", "member", "ensemble", "run")
STATION = (
    "station_id", "station", "station_code", "site_id", "site", "sensor_id", "sensor", "node_id",
    "node", "id", "station_name", "location", "name",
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
