"""A level of a store: trajectories on meshes, with the training split's statistics."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from data_prep.io.formats import Floats
from data_prep.records.mesh import Mesh
from data_prep.records.schema import Schema

SPLITS = ("train", "val", "test")


class Frames(Protocol):
    """An array (frame, node, feature) that is read in slices of frames; NaN where missing."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, frames: slice, /) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Frames on one mesh."""

    name: str
    mesh: Mesh
    times: np.ndarray
    """(frame,) float64, strictly increasing; see `Schema.calendar`."""
    splits: dict[str, range]
    """The frames of "train", "val" and "test"."""
    static: np.ndarray
    """(node, static)."""
    values: Frames
    forcing: Frames
    observed: np.ndarray
    """(frame,) int: how many of the frame's values are not missing."""


@dataclass(frozen=True, eq=False)
class Statistics:
    """Figures of the training split at all source nodes, in float64."""

    mean: Floats
    std: Floats
    static_mean: Floats
    static_std: Floats
    forcing_mean: Floats
    forcing_std: Floats
    time_step: float
    """The median time between frames."""
    centre: Floats
    radius: float
    """The nodes' mean distance from the centre."""
    daily_mean: Floats | None = None
    """(365, feature), indexed by `day_of_year`; columns outside `data.daily` repeat `mean`."""
    daily_std: Floats | None = None


@dataclass(frozen=True, eq=False)
class Level:
    """A store's trajectories at one choice of nodes."""

    store: str
    name: str
    fingerprint: str
    """Identifies the data, splits and mesh, not the path. Appending frames keeps it."""
    schema: Schema
    statistics: Statistics
    trajectories: list[Trajectory]
