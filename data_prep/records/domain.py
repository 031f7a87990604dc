"""Where a source's nodes are, in its own coordinates and layout."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from data_prep.io.errors import UserError
from data_prep.io.formats import digest
from data_prep.records import sphere
from data_prep.records.units import SAME, conversion, converted

DEGREES = ("degrees_east", "degrees_north")
Kind = Literal["grid", "stations", "mesh"]


@dataclass(frozen=True, eq=False)
class Axis:
    """One coordinate, as the source gives it."""

    name: str
    dims: tuple[str, ...]
    values: np.ndarray
    units: str = ""


@dataclass(frozen=True, eq=False)
class Domain:
    """A grid, a set of stations or a mesh. Its nodes are those of `shape`, in C order."""

    kind: Kind
    dims: tuple[str, ...]
    axes: tuple[Axis, ...]
    """x or longitude first."""
    geographic: bool = False
    cells: np.ndarray | None = None
    """A mesh's simplices (cell, dim + 1)."""
    labels: tuple[str, ...] | None = None
    """The stations' names."""
    grid_mapping: dict[str, Any] | None = None
    """The CF grid mapping variable and the projection's own axes, as `xarray.Dataset.to_dict`."""

    @classmethod
    def of_points(
        cls,
        points: np.ndarray,
        names: tuple[str, ...] = ("x", "y", "z"),
        *,
        geographic: bool = False,
        cells: np.ndarray | None = None,
        labels: tuple[str, ...] | None = None,
        units: Sequence[str] = ("", "", ""),
    ) -> "Domain":
        units = DEGREES if geographic else units
        axes = tuple(
            Axis(names[axis], ("node",), values.astype(np.float64), units[axis])
            for axis, values in enumerate(points.T)
        )
        kind: Kind = "stations" if cells is None else "mesh"
        return cls(kind, ("node",), axes, geographic, cells, labels)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        sizes = {d: n for a in self.axes for d, n in zip(a.dims, a.values.shape, strict=True)}
        return tuple(sizes[dim] for dim in self.dims)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def coordinates(self) -> np.ndarray:
        """(node, dim) float64."""
        return np.column_stack([self.spread(a, a.values).ravel() for a in self.axes]).astype(float)

    @property
    def areas(self) -> np.ndarray:
        """(node,): those of a grid on the globe, up to a common factor."""
        points = sphere.from_degrees(self.coordinates).reshape(*self.shape, 3)
        return sphere.grid_areas(points).ravel()

    @property
    def is_turned(self) -> bool:
        """Whether it is a grid on the globe whose rows do not all run east."""
        if self.kind != "grid" or not self.geographic:
            return self.grid_mapping is not None
        lat = self.spread(self.axes[1], self.axes[1].values)
        return not any(np.allclose(lat, lat.take([0], axis), atol=1e-5) for axis in range(lat.ndim))

    @cached_property
    def key(self) -> str:
        """Equal for equal domains."""
        axes = [(axis.name, axis.dims, axis.values) for axis in self.axes]
        return digest(self.kind, self.dims, axes, self.geographic, self.cells, self.labels)

    @cached_property
    def by_label(self) -> dict[str, int]:
        """Each station's node, by its name in lower case."""
        return {label.lower(): node for node, label in enumerate(self.labels or ())}

    def spread(self, axis: Axis, values: np.ndarray) -> np.ndarray:
        """Broadcast values that are shaped like `axis` to the domain's shape."""
        index = tuple(slice(None) if dim in axis.dims else None for dim in self.dims)
        return np.broadcast_to(values[index], self.shape)

    def in_units(self, units: Sequence[str], where: str) -> "Domain":
        """Return the domain with each axis in the given unit; an empty one leaves it alone."""
        axes = []
        for axis, unit in zip(self.axes, units, strict=False):
            change = conversion(axis.units, unit)
            if change is None:
                raise UserError(
                    f"In {where}, {axis.name} is in '{axis.units}', which cannot be converted to "
                    f"'{unit}'. Use files with the same kind of coordinates."
                )
            if change != SAME or (unit and not axis.units):
                axis = replace(axis, values=converted(axis.values, change), units=unit)
            axes.append(axis)
        changed = any(new is not old for new, old in zip(axes, self.axes, strict=False))
        return replace(self, axes=(*axes, *self.axes[len(axes) :])) if changed else self

    def with_points(
        self, points: np.ndarray, cells: np.ndarray | None, labels: tuple[str, ...] | None
    ) -> "Domain":
        """Return stations or a mesh like this one at other points (node, dim)."""
        axes = tuple(replace(a, values=v) for a, v in zip(self.axes, points.T, strict=True))
        return replace(self, axes=axes, cells=cells, labels=labels)


@dataclass(frozen=True, eq=False)
class SourceNodes:
    """A domain, with the nodes that hold data and those whose values are prescribed."""

    domain: Domain
    usable: np.ndarray
    """(node,) bool; False on land."""
    fixed: np.ndarray
    """(node, feature) bool."""

    @cached_property
    def key(self) -> str:
        return digest(self.domain.key, self.usable, self.fixed)
