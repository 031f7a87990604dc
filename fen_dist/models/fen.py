"""Finite Element Networks (Lienen and Günnemann, 2022)."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor, nn

from fen_dist.batch import Inputs, Shape
from fen_dist.fem.assembly import node_sum
from fen_dist.fem.geometry import Geometry
from fen_dist.models.base import ContinuousModel
from fen_dist.models.mlp import MLP
from fen_dist.models.settings import ModelSettings
from fen_dist.models.terms import TERMS, Cells
from fen_dist.solver.rate import Part, Rate, total
from fen_dist.solver.settings import SolverSettings

BLOCK = {"cpu": 8192, "cuda": 2**19}


class FEN(ContinuousModel):
    """du_i/dt = (1 / mass_i) * sum over the cells at node i of share * (the terms' rates)."""

    def __init__(
        self,
        shape: Shape,
        settings: ModelSettings | None = None,
        solver: SolverSettings | None = None,
    ) -> None:
        super().__init__(shape, settings, solver)
        s = self.settings
        assert s.terms and s.width and s.depth
        vertices = shape.space + 1
        n = shape.space * s.position + vertices * (shape.space + shape.features)
        n += 2 * bool(s.period)
        self.networks = nn.ModuleDict(
            {
                name: MLP(n, shape.features * TERMS[name].outputs(shape.space), s.width, s.depth)
                for name in s.terms
            }
        )

    def bind(self, inputs: Inputs) -> Rate:
        count = math.ceil(inputs.mesh.n_cells / BLOCK[inputs.state.device.type])
        scale = self.rate_scale(inputs)
        parts = [self._part(block, inputs) for block in inputs.mesh.blocks(count)]
        return Rate(parts, lambda t, u, sums: scale * sums)

    def term_rates(self, inputs: Inputs, t: Tensor, u: Tensor) -> dict[str, Tensor]:
        """Each term's share of du/dt (feature, node), for one typical frame step."""
        mesh = inputs.mesh
        cells, outputs = Cells(mesh, mesh.gather(u)), self._networks(mesh, inputs)[0]
        return {
            name: self.rate_scale(inputs) * node_sum(mesh)(TERMS[name].rate(x, cells))
            for name, x in outputs(t, cells).items()
        }

    def velocity(self, inputs: Inputs, t: Tensor, u: Tensor) -> Tensor | None:
        """(feature, space, cell), in scaled lengths a typical frame step; None without transport."""
        mesh = inputs.mesh
        outputs = self._networks(mesh, inputs)[0](t, Cells(mesh, mesh.gather(u)))
        return outputs["transport"] * inputs.rate_unit if "transport" in outputs else None

    def _networks(self, mesh, inputs):
        static = torch.cat([mesh.centres] * self.settings.position + [mesh.offsets.flatten(0, 1)])
        networks = {name: net.bind(static) for name, net in self.networks.items()}
        period = self.settings.period
        if period:
            phase = 2 * np.pi * (inputs.start / period % 1) + [[0], [np.pi / 2]]
            phase = inputs.per_window(phase)[:, inputs.window[mesh.cells[0]]]
            speed = 2 * np.pi * inputs.time_step / period

        def outputs(t, cells):
            x = cells.values.flatten(0, 1)
            if period:
                x = torch.cat([(phase + speed * t).sin(), x])
            return {
                k: net(x).unflatten(0, (self.shape.features, -1)) for k, net in networks.items()
            }

        return outputs, networks

    def _part(self, mesh: Geometry, inputs: Inputs) -> Part:
        outputs, networks = self._networks(mesh, inputs)
        to_nodes = node_sum(mesh)

        def rate(t: Tensor, u: Tensor) -> Tensor:
            cells = Cells(mesh, mesh.gather(u))
            return to_nodes(total(TERMS[k].rate(x, cells) for k, x in outputs(t, cells).items()))

        return Part(
            rate,
            [w for net in networks.values() for w in net.weights],
            sum(net.activation_bytes for net in networks.values()),
        )
