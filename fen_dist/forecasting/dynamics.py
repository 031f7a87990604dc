"""What a FEN has learned, in physical units: its velocity field and the terms of du/dt."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse

from data_prep.records import DAY, EARTH_RADIUS, Mesh, Schema, corners, shortest, sphere
from fen_dist.batch import Inputs
from fen_dist.fem.assembly import node_sum
from fen_dist.models.base import Model, PDEModel
from fen_dist.scaling import Scaling

_NODES_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Dynamics:
    """At the start frame of one window. Cell values are averaged to the nodes by their mass."""

    rates: dict[str, np.ndarray]
    """Each term's part of du/dt (node, feature)."""
    rate_units: list[str]
    velocity: np.ndarray | None
    """(node, feature, space); eastward and northward on a globe. None without transport."""
    velocity_units: str
    divergence: np.ndarray | None
    """(node, feature)"""
    divergence_units: str

    @classmethod
    @torch.no_grad()
    def of(
        cls, model: Model, inputs: Inputs, scaling: Scaling, schema: Schema, mesh: Mesh
    ) -> Self | None:
        """None for a model that is not made of PDE terms."""
        if not isinstance(model, PDEModel):
            return None
        t, u, geometry = inputs.state.new_zeros(()), inputs.state, inputs.mesh
        unit = scaling.moments(inputs.start)[1][0] / scaling.time_step
        rates = {k: x.T.cpu().numpy() * unit for k, x in model.term_rates(inputs, t, u).items()}

        velocity = divergence = None
        if (in_cells := model.velocity(inputs, t, u)) is not None:
            at_nodes = node_sum(geometry)(in_cells.flatten(0, 1)[:, None])
            per_time = in_cells.cpu().numpy().astype(np.float64) / scaling.time_step
            divergence = recovered_divergence(per_time.T * scaling.radius, mesh)
            velocity = at_nodes.T.unflatten(1, (len(u), -1)).cpu().numpy().astype(np.float64)
            velocity *= scaling.radius / scaling.time_step
            if schema.projection:
                velocity = _on_the_globe(velocity, mesh, schema)
            if schema.calendar:
                velocity /= DAY

        time = time_unit(schema)
        length = "m" if schema.projection else "".join(schema.coordinate_units[:1]) or "length"
        return cls(
            rates=rates,
            rate_units=[f"{units or 1} / {time}" for units in schema.units],
            velocity=velocity,
            velocity_units=f"{length} / {'s' if schema.calendar else time}",
            divergence=divergence,
            divergence_units=f"1 / {time}",
        )


def recovered_divergence(velocity: np.ndarray, mesh: Mesh) -> np.ndarray:
    """(cell, space, feature) to (node, feature), from a linear fit to the cells around each node.

    That is exact for a linear field. Differentiating nodal means is not, on an irregular mesh.
    """
    numbers = np.arange(len(mesh.cells)).repeat(mesh.cells.shape[1])
    touches = sparse.csr_array((np.ones(len(numbers)), (mesh.cells.ravel(), numbers)))
    centres, cells_nodes = (
        corners(mesh.points, mesh.cells, mesh.period).mean(axis=1),
        touches.T.tocsr(),
    )

    def at(nodes: slice) -> np.ndarray:
        around, points = (touches[nodes] @ cells_nodes @ touches).tocoo(), mesh.points[nodes]
        node, cell = around.coords
        shares = around.data / around.sum(axis=1)[node]
        means = sparse.csr_array((shares, (node, np.arange(len(node)))))
        x = shortest(centres[cell] - points[node], mesh.period)
        if mesh.on_sphere:
            up = sphere.unit(points)[node]
            x -= up * (up * x).sum(axis=1, keepdims=True)
        x -= (means @ x)[node]
        covariance = np.stack([means @ (x * axis[:, None]) for axis in x.T], axis=1)
        slopes = np.einsum("pvs,ps->pv", np.linalg.pinv(covariance, 1e-6, hermitian=True)[node], x)
        return np.asarray(means @ np.einsum("pv,pvf->pf", slopes, velocity[cell]))

    firsts = range(0, len(mesh.points), _NODES_AT_ONCE)
    return np.concatenate([at(slice(first, first + _NODES_AT_ONCE)) for first in firsts])


def time_unit(schema: Schema) -> str:
    return "day" if schema.calendar else schema.time_units or "time unit"


def _on_the_globe(velocity: np.ndarray, mesh: Mesh, schema: Schema) -> np.ndarray:
    """Turn components along the mesh's axes into eastward and northward ones."""
    if mesh.on_sphere:
        return np.asarray(velocity @ sphere.east_north(mesh.points).mT)
    metres = 100.0
    here = schema.unproject(mesh.points)
    moved = np.stack([schema.unproject(mesh.points + metres * axis) for axis in np.eye(2)], axis=1)
    jacobian = np.radians((moved - here[:, None] + 180) % 360 - 180) * EARTH_RADIUS / metres
    jacobian[:, :, 0] *= np.cos(np.radians(here[:, 1:]))
    return np.asarray(velocity @ jacobian)
