"""What models read and return. A batch is a disjoint union of its windows' meshes.

Values are standardised, and times count typical frame steps from each window's start frame.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from data_prep.records import sphere
from fen_dist.fem.geometry import Geometry


@dataclass(frozen=True)
class Shape:
    """The sizes that a model's weights depend on. The mesh is not among them.

    Args:
        features: The variables that are forecast.
        space: The coordinates of a node: 1, 2 or 3.
        static, forcing: The inputs that are constant in time, and those that are not.
        on_sphere: Whether the cells are triangles on a sphere, with three coordinates.
        vectors: There, the eastward and northward components among the variables, the forcing and
            the static inputs, numbered through in that order.
    """

    features: int
    space: int
    static: int = 0
    forcing: int = 0
    on_sphere: bool = False
    vectors: tuple[tuple[int, int], ...] = ()

    @property
    def vertices(self) -> int:
        """Those of a cell."""
        return 3 if self.on_sphere else self.space + 1

    @property
    def directions(self) -> int:
        """The components of a recovered gradient."""
        return sphere.DIRECTIONS if self.on_sphere else self.space


@dataclass(frozen=True, eq=False)
class Inputs:
    """All that may be known when a forecast is made."""

    mesh: Geometry
    meshes: tuple[Geometry, ...]
    """The windows' own meshes, of which `mesh` is the union."""
    window: Tensor
    """(node,): the window that each node belongs to."""
    sizes: tuple[int, ...]
    """The number of nodes of each window; a window's nodes are consecutive."""
    frames: Tensor
    """(context, feature, node), ending with the start frame. Missing values are filled."""
    observed: Tensor
    """(context, feature, node): false where a value was filled."""
    fixed: Tensor
    """(feature, node): true where the value is prescribed."""
    node_mean: Tensor
    """(feature, node), over the training split."""
    node_std: Tensor
    """(feature, node), over the training split."""
    static: Tensor
    """(static field, node)"""
    forcing: Tensor
    """(known time, forcing field, node)"""
    prescribed: Tensor | None
    """(known time, feature, node): the course of the fixed values, and zero at free nodes."""
    moments: np.ndarray
    """(window, 2, feature + forcing field): the mean and the spread that standardise each."""
    start: np.ndarray
    """(window,) float64: the start frame's time, in the data's time unit."""
    time_step: float
    """The typical frame step, in the data's time unit."""
    rate_unit: float
    """The typical frame step, in the time unit that the model's rates are in."""
    context_times: np.ndarray
    """(window, context) float64, ending with zero."""
    lead_times: np.ndarray
    """(window, step) float64: the times to forecast."""
    known_times: np.ndarray
    """(window, known time) float64, from zero: when `forcing` and `prescribed` are given."""

    @property
    def state(self) -> Tensor:
        """(feature, node): the start frame."""
        return self.frames[-1]

    @cached_property
    def spacing(self) -> Tensor:
        """(window,): its mesh's node spacing."""
        return self.to_device(np.array([mesh.spacing for mesh in self.meshes]))

    def spacings(self, resolution: float | None) -> tuple[Tensor, Tensor]:
        """(window,) each: its own spacing, and that of a model which is made for `resolution`."""
        return self.spacing, torch.full_like(
            self.spacing, resolution
        ) if resolution else self.spacing

    def without_past(self) -> "Inputs":
        """Return them as they would be if the start frame were the data's first."""
        frames, observed = (x[-1:].expand_as(x) for x in (self.frames, self.observed))
        return replace(self, frames=frames, observed=observed, context_times=0 * self.context_times)

    def largest(self, values: Tensor) -> Tensor:
        """(row, node) in; (row, window) out: the largest value in each window."""
        if len(set(self.sizes)) == 1:
            return values.unflatten(1, (len(self.sizes), -1)).amax(dim=2)
        return torch.stack([x.amax(dim=1) for x in values.split(list(self.sizes), dim=1)], dim=1)

    def by_window(self, values: Tensor) -> list[np.ndarray]:
        """(step, feature, node) in; each window's (step, node, feature) on the host out."""
        return np.split(
            values.mT.contiguous().cpu().numpy(), np.cumsum(self.sizes[:-1], dtype=int), axis=1
        )

    def to_device(self, values: np.ndarray, dtype: torch.dtype | None = None) -> Tensor:
        """Move a host array to the batch's device, by default in the state's type."""
        tensor = torch.tensor(values, dtype=dtype or self.frames.dtype)
        return tensor.to(self.frames.device, non_blocking=True)


@dataclass(frozen=True, eq=False)
class Targets:
    """The frames to forecast, each shaped (step, feature, node)."""

    values: Tensor
    """Zero where missing."""
    observed: Tensor
    unit: Tensor
    """The size of one standardised unit in the data's own units."""
    weights: Tensor
    """(node,): how much each counts."""


@dataclass(frozen=True, eq=False)
class Forecast:
    values: Tensor
    """(step, feature, node)"""
    evaluations: int = 0
    """Forward evaluations of du/dt. Each covered every window of the batch."""
    rejected_steps: int = 0
    hidden: Tensor | None = None
    """(1 + step, hidden field, node), from the start, in training a model that has them."""
    penalty: Tensor | float = 0.0
    """What training adds to the sum of the errors."""


@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """Root mean squares and extremes of the training split, each shaped (feature,)."""

    change: Tensor
    """From one frame to the next."""
    from_training_mean: Tensor
    """The targets' departure from each node's training mean."""
    from_trailing_mean: Tensor
    """Their departure from the mean of the frames before the window's start."""
    low: Tensor
    high: Tensor
