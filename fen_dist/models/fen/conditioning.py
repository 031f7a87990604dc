"""What the networks read besides the state, worked out once a window."""

import torch
from torch import Tensor

from fen_dist.batch import Inputs, Shape
from fen_dist.models.cells import Site
from fen_dist.models.settings import ResolvedModelSettings

CHANGE_GAIN = 2.5
"""The change over a few frames is smaller than the field; this brings it to about the same size."""


class Conditioning:
    """Turns fields at the nodes into rows of a network's input, and counts those rows."""

    def __init__(self, shape: Shape, settings: ResolvedModelSettings) -> None:
        self.shape, self.settings = shape, settings
        self.gradients = settings.cell_inputs == "gradients"
        self.statistics = "statistics" in (settings.conditioning or ())
        self.lead_time = "lead_time" in (settings.conditioning or ())
        self.rows_a_field = shape.space + 1 if self.gradients else shape.vertices

    @property
    def timeless_rows(self) -> int:
        shape, fields = self.shape, self.shape.static
        fields += 2 * shape.features if self.statistics else 0
        fields += 0 if self.gradients else shape.space
        return (shape.space if self.settings.position else 0) + self.rows_a_field * fields

    def timeless_fields(self, inputs: Inputs) -> Tensor:
        """(field, node): what is the same for all windows on a mesh."""
        statistics = [inputs.node_mean, inputs.node_std - 1] if self.statistics else []
        return torch.cat([inputs.static, *statistics])

    def timeless(self, site: Site, fields: Tensor) -> Tensor:
        """(row, cell): the cell's place and shape, and the `timeless_fields` in it."""
        rows = [site.mesh.centres] if self.settings.position else []
        rows += [] if self.gradients else [site.mesh.offsets.flatten(0, 1)]
        return torch.cat([*rows, self.rows(site, site.mesh.gather(fields))])

    def history_fields(self, inputs: Inputs) -> Tensor:
        """(context * feature, node): the start frame, and its change since each earlier one."""
        changes = CHANGE_GAIN * (inputs.state - inputs.frames[:-1])
        return torch.cat([inputs.state, changes.flatten(0, 1)])

    def rows(self, site: Site, values: Tensor, gradient: Tensor | None = None) -> Tensor:
        """(field, vertex, cell) to (row, cell)."""
        if not self.gradients:
            return values.flatten(0, 1)
        gradient = site.mesh.gradient(values) if gradient is None else gradient
        return torch.cat([values.mean(dim=1), (site.length * gradient).flatten(0, 1)])
