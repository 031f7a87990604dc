"""Fields on a mesh as pictures: a curve in 1-D, a map in 2-D, and a map of one slice in 3-D."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from data_prep.meshing import Interpolation
from data_prep.records import Mesh, Schema
from fen_dist.reporting.canvas import with_units
from fen_dist.reporting.charts import chart_of
from fen_dist.reporting.outlines import outlines

PIXELS = 300
"""Along a map's longer side. Drawing pixels costs the same whatever the size of the mesh."""
ARROWS = 22
MOST_CELLS_DRAWN = 5000

Limits = tuple[float, float]


def view_of(mesh: Mesh, schema: Schema, *, stations: bool = False) -> "Curve | Map":
    names = schema.coordinates or "xyz"[: mesh.points.shape[1]]
    units = schema.coordinate_units or [""] * len(names)
    labels = [with_units(*pair) for pair in zip(names, units, strict=True)]
    if len(labels) == 1:
        return Curve(mesh, labels[0])
    return (StationMap if stations and len(labels) == 2 else Map)(mesh, schema, labels)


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
    background = "#e3e3e3"
    margin = 0.0
    """Around the nodes, as a share of their extent."""

    def __init__(self, mesh: Mesh, schema: Schema, labels: list[str]) -> None:
        self.mesh, self.note, self.chart = mesh, "", chart_of(mesh, schema, labels)
        coordinates, labels = self.chart.nodes, self.chart.labels
        low, high = coordinates.min(axis=0), coordinates.max(axis=0)
        middle = np.median(coordinates, axis=0)
        self.plane = np.sort(np.argsort(low - high, kind="stable")[:2])
        for axis in set(range(len(labels))) - set(self.plane):
            self.note = f"The maps show the slice at {labels[axis]} = {middle[axis]:.4g}."
        self.labels = [labels[axis] for axis in self.plane]
        margin = max(self.margin, 0.04 if schema.projection else 0) * (high - low)
        low, high = (low - margin)[self.plane], (high + margin)[self.plane]
        self.extent = low[0], high[0], low[1], high[1]
        self.outlines, self.graticule = [], self.chart.graticule()
        if schema.projection:
            self.outlines = outlines(self.chart.place, schema.unproject(mesh.points), self.extent)
        if mesh.on_sphere:
            del self.outlines[1:]  # Borders would hide the field.
        true_shape = self.chart.aspect * (high - low)[1] / (high - low)[0]
        self.shape = float(np.clip(true_shape, 0.2, 1.6))
        self.height = 1.0 + 2.75 * self.shape
        counts = (PIXELS * np.array([1, self.shape]) / max(1, self.shape)).astype(int)
        ticks = (np.linspace(low[i], high[i], 2 * counts[i] + 1)[1::2] for i in range(2))
        self.grid = np.stack(np.meshgrid(*ticks), axis=-1)
        pixels = np.tile(middle, (counts.prod(), 1))
        pixels[:, self.plane] = self.grid.reshape(-1, 2)
        self.to_pixels = Interpolation.to(mesh, self.chart.in_mesh(pixels))

    def draw(self, axes: Axes, values: np.ndarray, limits: Limits, colours: str) -> Any:
        axes.set(
            facecolor=self.background,
            box_aspect=self.shape,
            xlim=self.extent[:2],
            ylim=self.extent[2:],
        )
        for line, colour in zip(self.outlines, ("#1c2330", "#6b7486"), strict=False):
            axes.plot(*line.T, color=colour, linewidth=0.6 if self.graticule is None else 0.3)
        if self.graticule is not None:
            axes.plot(*self.graticule.T, color="#6b7486", linewidth=0.4, alpha=0.6)
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set_visible(False)
            return self._paint(axes, values, limits, colours)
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
        return self._paint(axes, values, limits, colours)

    def _paint(self, axes: Axes, values: np.ndarray, limits: Limits, colours: str) -> Any:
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
        few = len(self.mesh.cells) <= MOST_CELLS_DRAWN
        if self.mesh.cells.shape[1] == 3 and few and not self.mesh.on_sphere:
            x, y = self.chart.nodes.T
            axes.triplot(x, y, self.mesh.drawn_cells, color="black", linewidth=0.2, alpha=0.3)

    def draw_arrows(self, axes: Axes, vectors: np.ndarray) -> None:
        """Draw (node, space), or its part that lies in the slice."""
        step = PIXELS // ARROWS
        some = np.s_[step // 2 :: step, step // 2 :: step]
        places = self.grid[some].reshape(-1, 2)
        arrows = self._raster(vectors[:, self.plane])[some].reshape(-1, 2)
        longest = np.nan_to_num(np.linalg.norm(arrows, axis=-1)).max()
        if longest > 0:
            scale = longest * self.grid[some].shape[1] / 1.5
            axes.quiver(*places.T, *self.chart.arrows(places, arrows).T, scale=scale)

    def _raster(self, values: np.ndarray) -> np.ndarray:
        return self.to_pixels(values).reshape(*self.grid.shape[:2], *values.shape[1:])


class StationMap(Map):
    """Draws a marker at each station, and a hollow one where it has no value."""

    background, margin = "#f4f6f9", 0.08

    def _paint(self, axes: Axes, values: np.ndarray, limits: Limits, colours: str) -> Any:
        size = float(np.clip(4000 / len(values), 4, 60))
        x, y = self.chart.nodes.T
        markers = axes.scatter(x, y, size, values, cmap=colours, plotnonfinite=True, zorder=3)
        markers.set(clim=limits, edgecolor="#566074", linewidth=0.4)
        return markers

    def update(self, artist: Any, values: np.ndarray) -> None:
        artist.set_array(np.ma.masked_invalid(values))

    def draw_mesh(self, axes: Axes) -> None:
        """Leave the map to the stations."""
