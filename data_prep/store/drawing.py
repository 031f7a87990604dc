"""A picture of a store's meshes."""

from typing import Any

import fsspec
import matplotlib
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from mpl_toolkits.mplot3d.art3d import Line3DCollection

from data_prep.io.urls import absolute, reaching
from data_prep.records import Mesh, simplices
from data_prep.store.manifest import read_manifest
from data_prep.store.reading import level_group, read_mesh, read_source_nodes

_MOST_DOTS = 100_000


def draw_meshes(store: str, output: str) -> None:
    """Draw the first trajectory's mesh at each level, with land in beige and fixed nodes in red."""
    store = absolute(store).rstrip("/")
    manifest = read_manifest(store)
    schema, source_nodes = (
        manifest.schema,
        read_source_nodes(store, manifest.trajectories[0].nodes_key),
    )
    land = schema.project(source_nodes.domain.coordinates[~source_nodes.usable])
    dim = land.shape[1]
    scale, labels = (
        (1e3, ("east [km]", "north [km]")) if schema.projection else (1, schema.coordinates)
    )
    if schema.on_sphere:
        labels = "x [km]", "y [km]", "north [km]"
    with matplotlib.rc_context({"text.parse_math": False}):
        figure = Figure((10, 6.5 * len(manifest.levels)), layout="constrained")
        for row, name in enumerate(manifest.levels, start=1):
            mesh = read_mesh(store, schema, level_group(name))
            kind = "3d" if dim == 3 else None
            axes = figure.add_subplot(len(manifest.levels), 1, row, projection=kind)
            _draw(axes, mesh, land[:: len(land) // _MOST_DOTS + 1], scale)
            axes.set(**{f"{axis}label": label for axis, label in zip("xyz", labels, strict=False)})
            axes.set_title(f"Level {name}: {len(mesh.points):,} nodes, {len(mesh.cells):,} cells")
        with reaching(output), fsspec.open(output, "wb") as file:
            figure.savefig(
                file, format=output.rpartition(".")[2].lower(), dpi=130, bbox_inches="tight"
            )


def _draw(axes: Any, mesh: Mesh, land: np.ndarray, scale: float) -> None:
    dim = mesh.points.shape[1]
    points, land = (np.pad(p / scale, [(0, 0), (0, dim == 1)]) for p in (mesh.points, land))
    cells = mesh.drawn_cells
    if cells.shape[1] == 4:
        cells = simplices.boundary_faces(cells)[0]
    edges = np.stack(simplices.edge_ends(points, cells), axis=2).reshape(-1, 2, points.shape[1])
    if dim < 3:
        axes.plot(*land.T, "s", color="#e3d5b8", markersize=3, zorder=0, rasterized=True)
    lines = Line3DCollection if dim == 3 else LineCollection
    axes.add_collection(lines(list(edges), linewidths=0.4, colors="#24577a"))
    axes.plot(*points.T, ".", color="#24577a", markersize=3 if len(points) < 2000 else 0)
    axes.plot(*points[mesh.fixed.any(axis=1)].T, ".", color="#c9302c", markersize=5)
    axes.set_aspect("equal" if dim > 1 else "auto")
