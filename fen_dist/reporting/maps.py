"""Pictures of one window: its forecast, and the dynamics that made it."""

from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg

from fen_dist.forecasting.dynamics import Dynamics
from fen_dist.models.base import Model
from fen_dist.reporting.canvas import (
    MOST_FEATURES,
    WIDTH,
    encode,
    figure,
    png,
    shortened,
    with_units,
)
from fen_dist.reporting.example import ExampleForecast
from fen_dist.reporting.views import Limits, Map, view_of
from fen_dist.windows.loader import Loader
from fen_dist.windows.splits import Windows

MOST_FRAMES = 13


def forecast_picture(model: Model, loader: Loader, windows: Windows) -> bytes:
    """A PNG of the truth, the forecast and the error at the last step of the middle window."""
    example = ExampleForecast.of(model, loader, windows, dynamics=False)
    return Maps(example).forecast([windows.horizon], "png")[0]


class Maps:
    """Each picture has a row for each feature, up to `MOST_FEATURES`."""

    def __init__(self, example: ExampleForecast) -> None:
        self.example = example
        self.view = view_of(example.mesh, example.schema, stations=bool(example.stations))
        self.names = example.schema.variables[:MOST_FEATURES]

    def animation(self, per_unit: float, unit: str) -> tuple[list[bytes], list[str]]:
        """JPEGs of evenly spread steps, and their labels. See `time_series` for the arguments."""
        times, schema = self.example.times, self.example.schema
        steps = np.unique(np.linspace(0, len(times) - 1, MOST_FRAMES).round().astype(int)).tolist()
        leads = (f"{per_unit * (times[step] - times[0]):.4g} {unit}".strip() for step in steps)
        labels = [
            f"{lead} ahead: {schema.format_time(times[i])}"
            for lead, i in zip(leads, steps, strict=True)
        ]
        return self.forecast(steps, "jpeg"), labels

    def forecast(self, steps: list[int], kind: str) -> list[bytes]:
        """The truth, the forecast and the error at each of `steps`, on unchanging scales."""
        example, view = self.example, self.view
        error = example.forecast - example.truth
        with figure(len(self.names), 3, view.height) as (drawing, grid):
            panels: list[tuple[Any, np.ndarray]] = []
            for row, (name, axes) in enumerate(zip(self.names, grid, strict=True)):
                shared = _limits(example.truth[..., row]), "viridis"
                for ax, title, values, (limits, colours) in (
                    (axes[0], "truth", example.truth, shared),
                    (axes[1], "forecast", example.forecast, shared),
                    (axes[2], "forecast - truth", error, (_centred(error[1:, :, row]), "RdBu_r")),
                ):
                    ax.set_title(_title(name, title))
                    artist = view.draw(ax, values[-1, :, row], limits, colours)
                    panels.append((artist, values[..., row]))
                view.scale(panels[-2][0], list(axes[:2]), example.schema.units[row])
                view.scale(panels[-1][0], [axes[2]], example.schema.units[row])
                if isinstance(view, Map):
                    view.draw_mesh(axes[2])

            # Axes and text take most of the time, so they are drawn once for all steps.
            moving = [
                artist for ax in grid.flat for artist in (*ax.images, *ax.lines, *ax.collections)
            ]
            for artist in moving:
                artist.set_visible(False)
            canvas = drawing.canvas
            assert isinstance(canvas, FigureCanvasAgg)
            canvas.draw()
            background, pictures = canvas.copy_from_bbox(drawing.bbox), []
            for step in steps:
                canvas.restore_region(background)
                for artist, values in panels:
                    view.update(artist, values[step])
                for artist in moving:
                    artist.set_visible(True)
                    drawing.draw_artist(artist)
                pictures.append(encode(drawing, kind))
            return pictures

    def skill(self, by_node: np.ndarray) -> bytes:
        """`by_node` is (node, feature, 3): the MAE, the bias and the best reference's MAE."""
        view = self.view
        with figure(len(self.names), 3, view.height) as (drawing, grid):
            for row, (name, axes) in enumerate(zip(self.names, grid, strict=True)):
                (mae, bias, reference), units = by_node[:, row].T, self.example.schema.units[row]
                gain = 100 * (1 - mae / np.where(reference > 0, reference, np.nan))
                reach = min(_centred(gain)[1], 100)
                for ax, (title, values, limits, colours, label) in zip(axes, (
                    ("skill", gain, (-reach, reach), "PiYG", "%"),
                    ("MAE", mae, _limits(mae), "YlOrBr", units),
                    ("bias", bias, _centred(bias), "RdBu_r", units),
                ), strict=True):  # fmt: skip
                    ax.set_title(_title(name, title))
                    view.scale(view.draw(ax, values, limits, colours), [ax], label)
            return png(drawing)

    def flow(self, dynamics: Dynamics) -> bytes:
        """The start frame, the velocity that carries it, and that velocity's divergence."""
        assert dynamics.velocity is not None and dynamics.divergence is not None
        view = self.view
        with figure(len(self.names), 3, view.height) as (drawing, grid):
            for row, (name, axes) in enumerate(zip(self.names, grid, strict=True)):
                state, velocity = self.example.forecast[0, :, row], dynamics.velocity[:, row]
                speed = (
                    np.linalg.norm(velocity, axis=1) if isinstance(view, Map) else velocity[:, 0]
                )
                divergence, own_units = dynamics.divergence[:, row], self.example.schema.units[row]
                for ax, (title, values, limits, colours, units) in zip(axes, (
                    ("start frame", state, _limits(state), "viridis", own_units),
                    ("learned velocity", speed, _limits(speed), "YlOrBr", dynamics.velocity_units),
                    ("its divergence", divergence, _centred(divergence), "RdBu_r",
                     dynamics.divergence_units),
                ), strict=True):  # fmt: skip
                    ax.set_title(_title(name, title))
                    view.scale(view.draw(ax, values, limits, colours), [ax], units)
                if isinstance(view, Map):
                    view.draw_arrows(axes[1], velocity)
            return png(drawing)

    def terms(self, dynamics: Dynamics) -> bytes:
        """Each term's part of du/dt, and their sum, on one scale."""
        view, rates = self.view, dict(dynamics.rates)
        if len(rates) > 1:
            rates["sum"] = np.sum(list(rates.values()), axis=0)
        height, width = view.height * min(1, 3.3 / len(rates)), min(WIDTH, 1.2 + 3.2 * len(rates))
        with figure(len(self.names), len(rates), height, width) as (drawing, grid):
            for row, (name, axes) in enumerate(zip(self.names, grid, strict=True)):
                limits = _centred(np.stack([rate[:, row] for rate in rates.values()]))
                for ax, (term, rate) in zip(axes, rates.items(), strict=True):
                    ax.set_title(_title(name, term))
                    artist = view.draw(ax, rate[:, row], limits, "RdBu_r")
                view.scale(artist, list(axes), with_units("du/dt", dynamics.rate_units[row]))
            return png(drawing)


def _title(name: str, what: str) -> str:
    short = shortened(name, 38)
    return f"{short}: {what}" if len(name) <= 12 else f"{short}\n{what}"


def _limits(values: np.ndarray) -> Limits:
    """The range of all but the most extreme values; never empty."""
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, [0.2, 99.8]) if finite.size else (0.0, 0.0)
    margin = 0 if high > low else abs(high) * 1e-3 or 1
    return float(low - margin), float(high + margin)


def _centred(values: np.ndarray) -> Limits:
    reach = max(map(abs, _limits(values)))
    return -reach, reach
