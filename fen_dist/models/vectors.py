"""Eastward and northward components on the sphere, where they spin around the poles.

The model inside sees each vector in `sphere.smooth_components`, which it may treat as scalars. The
first two stay in the rows of east and north, and the polar ones follow all other rows.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from data_prep.records import sphere
from fen_dist.batch import Forecast, Inputs, Shape, Targets, TrainingSummary
from fen_dist.models.base import PDEModel
from fen_dist.models.settings import ModelSettings
from fen_dist.solver.settings import SolverSettings

Pairs = list[list[int]]


class WithVectors(PDEModel):
    """Runs a model of the class `inner` on the smooth components of the shape's vectors."""

    def __init__(
        self, inner: type[PDEModel], shape: Shape, settings: ModelSettings, solver: SolverSettings
    ) -> None:
        torch.nn.Module.__init__(self)
        self.shape, self.settings, self.solver = shape, settings.resolved(), solver
        firsts = np.cumsum([0, shape.features, shape.forcing, shape.static]).tolist()
        self.variables, self.forcing, self.static = (
            [[east - first, north - first] for east, north in shape.vectors if first <= east < last]
            for first, last in pairwise(firsts)
        )
        wider = replace(
            shape,
            features=shape.features + 2 * len(self.variables),
            forcing=shape.forcing + 2 * len(self.forcing),
            static=shape.static + 2 * len(self.static),
            vectors=(),
        )
        self.inner = inner(wider, settings, solver)

    def adapt(self, summarise: Callable[[], TrainingSummary]) -> None:
        def of_smooth_components() -> TrainingSummary:
            rows = _extended(self.shape.features, self.variables)
            summary = TrainingSummary(**{key: x[rows] for key, x in vars(summarise()).items()})
            for pair in self.variables:
                own = np.flatnonzero(np.isin(rows, pair))
                reach = max(summary.high[own].max(), -summary.low[own].min())
                summary.low[own], summary.high[own] = -reach, reach
            return summary

        self.inner.adapt(of_smooth_components)

    def forward(self, inputs: Inputs) -> Forecast:
        basis = _Basis(inputs)
        return self._restored(self._current()(self._smoothed(inputs, basis)), basis)

    def training_forecast(self, inputs: Inputs, targets: Targets, progress: float) -> Forecast:
        basis = _Basis(inputs)
        smooth = self._smoothed(inputs, basis)
        return self._restored(self._current().training_forecast(smooth, targets, progress), basis)

    def term_rates(self, inputs: Inputs, t: Tensor, u: Tensor) -> dict[str, Tensor]:
        basis = _Basis(inputs)
        state = basis.smooth(u, self.variables)
        rates = self._current().term_rates(self._smoothed(inputs, basis), t, state)
        return {name: basis.east_north(rate, self.variables) for name, rate in rates.items()}

    def velocity(self, inputs: Inputs, t: Tensor, u: Tensor) -> Tensor | None:
        basis = _Basis(inputs)
        state = basis.smooth(u, self.variables)
        velocity = self._current().velocity(self._smoothed(inputs, basis), t, state)
        return None if velocity is None else velocity[: len(u)]

    def _current(self) -> PDEModel:
        """A command may have replaced the solver, or the settings of execution."""
        self.inner.settings, self.inner.solver = self.settings, self.solver
        return self.inner

    def _smoothed(self, inputs: Inputs, basis: "_Basis") -> Inputs:
        pairs, features = self.variables, self.shape.features
        rows = _extended(features, pairs)
        forcing_rows = [features + row for row in _extended(self.shape.forcing, self.forcing)]
        given = inputs.prescribed
        return replace(
            inputs,
            frames=basis.smooth(inputs.frames, pairs),
            observed=inputs.observed[:, rows],
            fixed=inputs.fixed[rows],
            node_mean=basis.smooth(inputs.node_mean, pairs),
            node_std=basis.smooth(inputs.node_std.square(), pairs, power=2).sqrt(),
            static=basis.smooth(inputs.static, self.static),
            forcing=basis.smooth(inputs.forcing, self.forcing),
            prescribed=None if given is None else basis.smooth(given, pairs),
            moments=inputs.moments[..., rows + forcing_rows],
        )

    def _restored(self, forecast: Forecast, basis: "_Basis") -> Forecast:
        return replace(forecast, values=basis.east_north(forecast.values, self.variables))


class _Basis:
    """Converts tensors shaped (..., row, node)."""

    def __init__(self, inputs: Inputs) -> None:
        points = inputs.mesh.points.T.double().cpu().numpy()
        self.matrix = inputs.to_device(sphere.smooth_components(points).transpose(1, 2, 0))
        """(smooth component, east or north, node)"""

    def smooth(self, values: Tensor, pairs: Pairs, power: int = 1) -> Tensor:
        rows = list(values.unbind(-2))
        for east, north in pairs:
            own = [x * rows[east] + y * rows[north] for x, y in self.matrix**power]
            rows[east], rows[north], *polar = own
            rows += polar
        return torch.stack(rows, dim=-2) if pairs else values

    def east_north(self, values: Tensor, pairs: Pairs) -> Tensor:
        rows = list(values.unbind(-2))
        for east, north in reversed(pairs):
            own = torch.stack([rows[east], rows[north], *rows[-2:]], dim=-2)
            rows[east], rows[north] = ((own * self.matrix[:, k]).sum(dim=-2) for k in range(2))
            del rows[-2:]
        return torch.stack(rows, dim=-2)


def _extended(count: int, pairs: Pairs) -> list[int]:
    """Return, for each row of the inner model, the row that it takes after."""
    return [*range(count), *(row for pair in pairs for row in pair)]
