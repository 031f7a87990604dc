"""What data is, as plain records. Importing this needs only NumPy."""

from data_prep.records import curve, sphere
from data_prep.records.calendars import DAY, EPOCH, day_of_year, parse_time
from data_prep.records.domain import Axis, Domain, SourceNodes
from data_prep.records.level import SPLITS, Frames, Level, Statistics, Trajectory
from data_prep.records.mesh import DEFAULT_NODES, Mesh, NodeChoice
from data_prep.records.periodic import Period, corners, shortest
from data_prep.records.projection import EARTH_RADIUS
from data_prep.records.schema import Schema
from data_prep.records.simplices import neighbours, volumes
from data_prep.records.ugrid import cell_dimension, cells_attributes, topology_attributes
from data_prep.records.units import SAME, conversion

__all__ = [
    "DAY", "DEFAULT_NODES", "EARTH_RADIUS", "EPOCH", "SAME", "SPLITS", "Axis", "Domain", "Frames",
    "Level", "Mesh", "NodeChoice", "Period", "Schema", "SourceNodes", "Statistics", "Trajectory",
    "cell_dimension", "cells_attributes", "conversion", "corners", "curve", "day_of_year",
    "neighbours", "parse_time", "shortest", "sphere", "topology_attributes", "volumes",
]  # fmt: skip
