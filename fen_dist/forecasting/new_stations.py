"""Stations that training never saw join the mesh, so that their readings reach their neighbours."""

import logging

import numpy as np

from data_prep.meshing import Interpolation, mesh_source
from data_prep.records import Mesh, NodeChoice, Schema, SourceNodes
from fen_dist.windows.fill import LOOKBACK

log = logging.getLogger(__name__)

MOST_NEW = 0.5
"""As a share of the mesh's nodes. More are what a thinned mesh left out on purpose."""
PRIOR_FRAMES = 3
"""A new station's usual level is drawn towards its neighbours', as if by so many frames."""


def with_new_stations(
    mesh: Mesh, static: np.ndarray, source: SourceNodes, recent: np.ndarray, schema: Schema
) -> tuple[Mesh, np.ndarray]:
    """Return the mesh and its static fields, with the other stations that have just reported.

    `recent` holds the frames (frame, source node, feature) up to the start.
    """
    own = np.asarray(mesh.source_nodes)
    reporting = source.usable & ~np.isnan(recent[-1 - LOOKBACK :]).all(axis=(0, 2))
    new = np.setdiff1d(np.flatnonzero(reporting), own)
    if not 0 < len(new) <= MOST_NEW * len(own):
        return mesh, static
    coordinates = np.concatenate([schema.unproject(mesh.points), source.domain.coordinates[new]])
    fixed = np.concatenate([mesh.fixed, source.fixed[new]])
    everyone = SourceNodes(schema.domain(coordinates), np.ones(len(coordinates), bool), fixed)
    larger = mesh_source(everyone, schema, NodeChoice(1.0))
    kept = np.asarray(larger.source_nodes)
    log.info("%d station(s) that training never saw join the mesh.", np.sum(kept >= len(own)))

    carry = Interpolation.to(mesh, schema.project(coordinates[len(own) :]), extend=True)
    by_node = recent.swapaxes(0, 1)
    offsets = by_node[new] - carry(np.where(own[:, None, None] >= 0, by_node[own], np.nan))
    offset = np.nansum(offsets, axis=1) / (np.sum(~np.isnan(offsets), axis=1) + PRIOR_FRAMES)

    def extended(values: np.ndarray, shift: np.ndarray | float = 0) -> np.ndarray:
        return np.asarray(np.concatenate([values, carry(values) + shift])[kept])

    statistics = extended(mesh.node_mean, offset), extended(mesh.node_std)
    nodes = np.append(own, new)[kept]
    joined = schema.mesh(larger.points, larger.cells, larger.fixed, *statistics, nodes)
    return joined, extended(static)
