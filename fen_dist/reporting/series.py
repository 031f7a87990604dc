"""One window's forecast over time, with its band, at a few places."""

import numpy as np

from fen_dist.reporting.canvas import MOST_FEATURES, figure, png, shortened, with_units
from fen_dist.reporting.example import ExampleForecast

PLACES = 3


def time_series(example: ExampleForecast, per_unit: float, unit: str) -> bytes:
    """The axis counts `unit`s since the start, of which the data's time unit has `per_unit`."""
    schema, nodes = example.schema, _places(example)
    names = schema.variables[:MOST_FEATURES]
    ahead, before = (per_unit * (x - example.times[0]) for x in (example.times, example.past_times))
    observed = np.concatenate([example.past, example.truth])
    with figure(len(names), len(nodes), 2.6) as (drawing, grid):
        for (feature, column), axes in np.ndenumerate(grid):
            node = nodes[column]
            if example.band is not None:
                band = example.band[:, :, node, feature]
                axes.fill_between(
                    ahead, *band, color="C0", alpha=0.2, linewidth=0, label="90% band"
                )
            axes.plot(ahead, example.forecast[:, node, feature], color="C0", label="forecast")
            truth = observed[:, node, feature]
            axes.plot(
                np.append(before, ahead),
                truth,
                "k.-",
                linewidth=0.6,
                markersize=4,
                label="observed",
            )
            axes.axvline(0, color="#8791a3", linewidth=0.6)
            axes.set_title(f"{shortened(names[feature], 38)}\n{_label(example, node)}")
            if not column:
                axes.set_ylabel(schema.units[feature])
            if feature == len(names) - 1:
                axes.set_xlabel(with_units("time since the start", unit))
        drawing.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        return png(drawing)


def _places(example: ExampleForecast) -> list[int]:
    """Return well-observed nodes that are spread along the mesh, without regard to their errors."""
    counts = (~np.isnan(example.truth)).sum(axis=(0, 2))
    nodes = np.flatnonzero(counts == counts.max())
    points = example.mesh.points[nodes]
    along = np.ptp(points, axis=0).argmax()
    aims = np.tile(np.median(points, axis=0), (PLACES, 1))
    aims[:, along] = np.quantile(points[:, along], (np.arange(PLACES) + 0.5) / PLACES)
    nearest = np.square(points - aims[:, None]).sum(axis=-1).argmin(axis=1)
    return list(dict.fromkeys(nodes[nearest].tolist()))


def _label(example: ExampleForecast, node: int) -> str:
    coordinates = example.schema.unproject(example.mesh.points[node : node + 1])[0]
    names = example.schema.coordinates or "xyz"
    where = ", ".join(
        f"{shortened(k, 9)} {x:.4g}" for k, x in zip(names, coordinates, strict=False)
    )
    station = example.stations and example.stations[node]
    return f"{shortened(station, 24)} ({where})" if station else where
