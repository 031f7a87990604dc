"""Fields on a mesh as pictures: a curve in 1-D, a map in 2-D, and a map of one slice in 3-D."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from data_prep.meshing import Interpolation
from data_prep.records import Mesh, Schema
from fen_dist.reporting.canvas import with_units

PIXELS = 300
"""Along a map's longer side. Drawing pixels costs the same whatever the size of the mesh."""
ARROWS = 22
MOST_CELLS_DRAWN = 5000

Limits = tuple[float, float]


def view_of(mesh: Mesh, schema: Schema) -> "Curve | Map":
    names = schema.coordinates or "xyz"[: mesh.points.shape[1]]
    units = schema.coordinate_units or [""] * len(names)
    labels = [with_units(*pair) for pair in zip(names, units, strict=True)]
    return Curve(mesh, labels[0]) if len(labels) == 1 else Map(mesh, schema, labels)


class Curve:
    height, note = 2.2, ""

    def __init__(self, mesh: Mesh, label: str) -> None:
        self.order, self.label = mesh.points[:, 0].argsort(), label
        self.x = mesh.points[self.order, 0]

    def draw(self, axes: Axes, values: np.ndarray, limits: Limits, colours: str) -> Any:
        axes.set(xlabel=self.label, ylim=np.add(limits, np.diff(limits) * [-0.1, 0.1]))
        return axes.plot(self.x, values[self.order], marker=".", markersize=3)[0]

    def update(self, artist: Any, values: np.ndarray) -> None:
        artist.set_ydata(values[self.order])

    def scale(self, artist: Any, axes: list[Axes], label: str) -> None:
        axes[0].set_ylabel(label)


class Map:
    def __init__(self, mesh: Mesh, schema: Schema, labels: list[str]) -> None:
        self.mesh, self.aspect, self.note = mesh, 1.0, ""
        coordinates, in_degrees = mesh.points, False
        if schema.projection:
            degrees = schema.unproject(mesh.points)
            degrees[:, 0] = (degrees[:, 0] - degrees[0, 0] + 180) % 360 + degrees[0, 0] - 180
            in_degrees = np.ptp(degrees[:, 0]) < 150
            if in_degrees:
                coordinates, self.aspect = degrees, 1 / np.cos(np.radians(degrees[:, 1].mean()))
            else:  # Around a pole, longitude and latitude make no readable map.
                labels = ["projected x [m]", "projected y [m]"]
        self.coordinates, self.has_arrows = coordinates, in_degrees or not schema.projection

        low, high = coordinates.min(axis=0), coordinates.max(axis=0)
        middle = np.median(coordinates, axis=0)
        self.plane = np.sort(np.argsort(low - high, kind="stable")[:2])
        for axis in set(range(len(labels))) - set(self.plane):
            self.note = f"The maps show the slice at {labels[axis]} = {middle[axis]:.4g}."
        self.labels = [labels[axis] for axis in self.plane]
        low, high = low[self.plane], high[self.plane]
        self.extent = low[0], high[0], low[1], high[1]

        true_shape = self.aspect * (high - low)[1] / (high - low)[0]
        self.shape = float(np.clip(true_shape, 0.2, 1.6))
        self.height = 1.0 + 2.75 * self.shape
        counts = (PIXELS * np.array([1, self.shape]) / max(1, self.shape)).astype(int)
        ticks = (np.linspace(low[i], high[i], 2 * counts[i] + 1)[1::2] for i in range(2))
        self.grid = np.stack(np.meshgrid(*ticks), axis=-1)
        pixels = np.tile(middle, (counts.prod(), 1))
        pixels[:, self.plane] = self.grid.reshape(-1, 2)
        self.to_pixels = Interpolation.to(mesh, schema.project(pixels) if in_degrees else pixels)

    def draw(self, axes: Axes, values: np.ndarray, limits: Limits, colours: str) -> Any:
        axes.set(facecolor="#e3e3e3", box_aspect=self.shape)
        specification = axes.get_subplotspec()
        assert specification
        if specification.is_last_row():
            axes.set_xlabel(self.labels[0])
        if specification.is_first_col():
            axes.set_ylabel(self.labels[1])
        else:
            axes.tick_params(labelleft=False)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(4))
        image = axes.imshow(
            self._raster(values), colours, aspect="auto", origin="lower", extent=self.extent
        )
        image.set(clim=limits, interpolation="nearest")
        return image

    def update(self, artist: Any, values: np.ndarray) -> None:
        artist.set_data(self._raster(values))

    def scale(self, artist: Any, axes: list[Axes], label: str) -> None:
        """Give `axes`, which share their colours, one colour bar."""
        bar = axes[-1].inset_axes((1.03, 0, 0.04, 1))
        artist.figure.colorbar(artist, cax=bar, label=label, ticks=MaxNLocator(4))

    def draw_mesh(self, axes: Axes) -> None:
        if self.mesh.cells.shape[1] == 3 and len(self.mesh.cells) <= MOST_CELLS_DRAWN:
            x, y = self.coordinates.T
            axes.triplot(x, y, self.mesh.drawn_cells, color="black", linewidth=0.2, alpha=0.3)

    def draw_arrows(self, axes: Axes, vectors: np.ndarray) -> None:
        """Draw (node, space), or its part that lies in the slice."""
        step = PIXELS // ARROWS
        some = np.s_[step // 2 :: step, step // 2 :: step]
        arrows = self._raster(vectors[:, self.plane])[some]
        longest = np.nan_to_num(np.linalg.norm(arrows, axis=-1)).max()
        if self.has_arrows and longest > 0:
            axes.quiver(*self.grid[some].T, *arrows.T, scale=longest * arrows.shape[1] / 1.5)

    def _raster(self, values: np.ndarray) -> np.ndarray:
        return self.to_pixels(values).reshape(*self.grid.shape[:2], *values.shape[1:])
