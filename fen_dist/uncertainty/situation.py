"""What tells how large a forecast's errors will be. Nothing here needs a particular model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fen_dist.batch import Inputs
from fen_dist.fem.assembly import node_sum
from fen_dist.models.history import History
from fen_dist.models.settings import ResolvedModelSettings
from fen_dist.models.time_inputs import Phase

_LEAST = 1e-3
_LAGS = np.array([1.0, 3.0])


@dataclass(frozen=True, eq=False)
class Situation:
    """Describes each node of a batch, at each step of its forecast."""

    inputs: Inputs
    settings: ResolvedModelSettings
    horizon: int
    local: bool = False
    """Whether to leave out the means over the whole mesh, of which a patch knows nothing."""

    @property
    def certain(self) -> Tensor:
        """(feature, node): true where the value is prescribed, or has never changed."""
        inputs = self.inputs
        return inputs.fixed & ((inputs.node_std == 0) | (inputs.prescribed is not None))

    def rows(self, values: Tensor) -> Iterator[Tensor]:
        """Yield (node, column) for each step of `values` (step, feature, node); NaN if unknown."""
        start = self._at_start()
        for step, own in enumerate(values):
            yield torch.cat([start, self._at_step(step, own)]).T

    def _at_start(self) -> Tensor:
        """Return (column, node): the recent past, how lively it was, and where the node is."""
        inputs, history = self.inputs, History(self.inputs)
        trailing = history.trailing_mean()
        changes = inputs.frames.diff(dim=0, prepend=inputs.frames[:1]).abs()
        sizes = torch.cat(
            [
                history.trailing_mean(changes),
                history.trailing_mean((inputs.frames - trailing).abs()),
                *(inputs.state - history.before(_LAGS)).abs(),
            ]
        )
        missing = (~inputs.observed).to(sizes.dtype)
        has_past = inputs.to_device(history.span >= _LAGS[-1], torch.bool)[inputs.window]
        liveliness = self._sizes(sizes).where(has_past, torch.nan)
        rows = [inputs.state, trailing, liveliness, inputs.fixed, inputs.static]
        rows += [missing[-1], history.trailing_mean(missing)]
        if self.settings.node_statistics:
            rows += [inputs.node_mean, (inputs.node_std + _LEAST).log()]
        return torch.cat([*rows, inputs.mesh.points] if self.settings.position else rows)

    def _at_step(self, step: int, values: Tensor) -> Tensor:
        """Return (column, node): the forecast, how far it has moved, its contrasts, the clocks."""
        inputs, mesh = self.inputs, self.inputs.mesh
        lead = inputs.to_device(inputs.lead_times[:, step, None])
        known = lead.clamp(1, self.horizon).T
        clocks = [known.log(), known / self.horizon]
        clocks += [Phase(inputs, period)(lead) for period in self.settings.periods]
        corners, change = mesh.gather(values), values - inputs.state
        own, wanted = inputs.spacings(self.settings.resolution)
        contrast = node_sum(mesh)((corners.amax(dim=1) - corners.amin(dim=1))[:, None])
        sizes = torch.cat([change.abs(), contrast * (wanted / own)[inputs.window]])
        signed = torch.cat([values, change])
        rows = [signed, self._domain_mean(signed), self._sizes(sizes)]
        return torch.cat([*rows, torch.cat(clocks)[:, inputs.window]])

    def _sizes(self, sizes: Tensor) -> Tensor:
        """Return their logarithms at the node, around it and over the whole mesh."""
        mesh = self.inputs.mesh
        around = node_sum(mesh)(mesh.gather(sizes).mean(dim=1, keepdim=True))
        whole = self._domain_mean(sizes)
        return (torch.cat([sizes, around, whole]) + 0.1 * whole.repeat(3, 1) + _LEAST).log()

    def _domain_mean(self, rows: Tensor) -> Tensor:
        inputs = self.inputs
        if self.local:
            return torch.zeros_like(rows)
        sums = rows.new_zeros(len(rows), len(inputs.sizes)).index_add_(1, inputs.window, rows)
        return (sums / inputs.to_device(np.array(inputs.sizes)))[:, inputs.window]
