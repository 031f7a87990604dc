"""Forecasts from a saved model, as xarray objects."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import xarray as xr

from data_prep.io.errors import UserError, require
from data_prep.records import SPLITS, Domain, Level, Schema
from data_prep.settings import check_nodes
from fen_dist.forecasting.datasets import dynamics_dataset, forecast_dataset, given_places
from fen_dist.forecasting.dynamics import Dynamics
from fen_dist.forecasting.exports import export
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.forecasting.places import AtPlaces, Carrier
from fen_dist.forecasting.products import Product, Products
from fen_dist.forecasting.schedule import forecast_times, starts_of_split
from fen_dist.forecasting.settings import QUANTILES, check_span
from fen_dist.forecasting.solving import solve
from fen_dist.forecasting.source import Source
from fen_dist.forecasting.start import ForecastStart, choose_trajectory
from fen_dist.models.base import Model
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)

MOST_VALUES = 500_000_000
_LEVEL_HAS_A_MESH = "A level has its own mesh. Open another level, or omit nodes."


@dataclass(frozen=True, eq=False, repr=False)
class Forecaster:
    """A trained model, as `fen_dist.load` returns it. `model` is its `torch.nn.Module`."""

    saved: SavedModel
    own_data: Callable[[float | None], Level] | None = None
    """Opens the store of its run, with a mesh of so many nodes."""

    def __repr__(self) -> str:
        saved, variables = self.saved, ", ".join(self.schema.variables)
        return (
            f"<Forecaster of {variables}: {saved.model.settings.name}, trained for "
            f"{saved.horizon} steps on {len(saved.mesh.points):,} nodes>"
        )

    @property
    def model(self) -> Model:
        return self.saved.model

    @property
    def schema(self) -> Schema:
        return self.saved.schema

    @torch.no_grad()
    def forecast(
        self,
        data: Any = None,
        *,
        start: Any = None,
        starts: Any = None,
        steps: int | None = None,
        times: Iterable[Any] | None = None,
        at: Any = "mesh",
        nodes: int | float | None = None,
        trajectory: int | str | None = None,
        quantiles: Sequence[float] = QUANTILES,
        above: Mapping[str, Sequence[float]] | None = None,
        members: int = 0,
    ) -> xr.Dataset:
        """Return a forecast from `data`, in its own names, units and calendar.

        Args:
            data: An xarray object, a pandas table or raw files, laid out like the training data;
                a list or dictionary of xarray objects, one a trajectory; or a store's level. By
                default, the run's own store.
            start: The start frame's number, date or time. By default, the last frame with values.
            starts: In place of `start`: several of them or, from a store, `"val"` or `"test"`.
            steps: How many frames to forecast. By default, the training horizon.
            times: In place of `steps`: dates, or times since the start (days, for dated data).
            at: `"mesh"`, `"source"` (the data's own nodes), points (point, space), or a CSV file.
            nodes: Solve on a new mesh of this many, or this share, of the data's nodes.
            trajectory: Its name or number. By default, the last.
            quantiles: Adds `NAME_q05` and so on for each variable.
            above: Thresholds by variable, such as `{"pm10": [50]}`. Adds `pm10_above_50`.
            members: Adds `NAME_members`, so many scenarios that hang together in space and time.

        Raises:
            UserError: The input is at fault.
            SolverFailure: The forecast diverged.

        Example:
            forecaster.forecast(xr.open_dataset("today.nc"), times=[0.5, 1, 2], at="source")
        """
        check_span(steps, times, start, starts)
        saved, schema = self.saved, self.schema
        if data is None:
            data, nodes = self._own_level(nodes), None
        if isinstance(starts, str):
            trajectory, starts = starts_of_split(data, starts, trajectory, steps or saved.horizon)
        with self._starts(data, trajectory, [start] if starts is None else starts, nodes) as begins:
            begin, on_mesh = begins[-1], isinstance(at, str) and at == "mesh"
            mesh = begin.trajectory.mesh
            places = begin.source.nodes_of(mesh, schema) if on_mesh else self._places(begin, at)
            products = Products(saved, places, quantiles, above or {}, members)
            wanted, solved = forecast_times(saved, begins, steps, times)
            count = max(
                wanted.size * places.size * products.count, solved[0].size * mesh.fixed.size
            )
            require(
                count <= MOST_VALUES,
                f"The forecast would hold {count:,} values; the limit is {MOST_VALUES:,}. Ask for "
                "fewer steps, places, starts or members.",
            )
            carrier = None if on_mesh else Carrier(begin, places, schema)
            fields, ages = self._fields(begins, wanted, solved, carrier, products)
        began = np.array([own.time for own in begins])
        if starts is None:
            fields = {product: values[..., 0, :, :] for product, values in fields.items()}
            return forecast_dataset(fields, ages[0], began.reshape(()), wanted[0], places, schema)
        return forecast_dataset(fields, ages, began, wanted, places, schema)

    __call__ = forecast

    def evaluate(
        self,
        data: Any = None,
        *,
        split: str = "test",
        horizon: int | None = None,
        windows: int | None = None,
        nodes: int | float | None = None,
        above: Mapping[str, Sequence[float]] | None = None,
    ) -> dict[str, Any]:
        """Score the model beside the reference forecasts, as `metrics.json` does for a split.

        The result also holds `mae_by_window`, and the pandas table `by_node`.

        Args:
            data: As for `forecast`. Of data that is not in a store, all frames are scored that
                follow those on which the model was trained and validated.
            split: Which windows of a store to score: `"test"`, `"val"` or `"train"`.
            horizon: The steps in a window. By default, the training horizon.
            windows: Score only so many, evenly spread.
            nodes: Solve on a new mesh of this many, or this share, of the data's nodes.
            above: Thresholds by variable. By default, what training passes once in twenty.

        Example:
            print(forecaster.evaluate(pd.read_csv("2024.csv"), above={"pm10": [50]})["verdict"])
        """
        from fen_dist.forecasting.verifying import Verifier

        require(split in SPLITS, f"split={split!r} must be one of {', '.join(SPLITS)}.")
        for key, count in {"horizon": horizon, "windows": windows}.items():
            require(count is None or count > 0, f"{key} must be above 0, not {count}.")
        check_nodes("nodes", nodes)
        if data is None:
            data, nodes = self._own_level(nodes), None
        with self._level(data, nodes) as (level, source_of):
            train, scored = (
                Windows.of_split(level, x, horizon or self.saved.horizon) for x in ("train", split)
            )
            found = Verifier(self.saved, train, above, source_of)(scored.spaced(windows), split)
        return found.scores | {"mae_by_window": found.by_window, "by_node": found.by_node}

    def dynamics(
        self,
        data: Any = None,
        *,
        start: Any = None,
        nodes: int | float | None = None,
        trajectory: int | str | None = None,
    ) -> xr.Dataset:
        """Return the learned velocity, its divergence and each term of du/dt, at the start frame.

        Args:
            data, start, nodes, trajectory: As for `forecast`.

        Example:
            forecaster.dynamics(xr.open_dataset("today.nc")).velocity
        """
        saved, loader = self.saved, self.saved.loader()
        if data is None:
            data, nodes = self._own_level(nodes), None
        with self._starts(data, trajectory, [start], nodes) as (begin,):
            now, mesh = np.array([begin.time]), begin.trajectory.mesh
            begin.check_known(now, saved)
            inputs = loader.inputs([loader.start(begin.trajectory, begin.start, now)])
        dynamics = Dynamics.of(self.model, inputs, saved.scaling, self.schema, mesh)
        if dynamics is None:
            raise UserError(f"{self.model.settings.name} is not made of PDE terms; a FEN is.")
        return dynamics_dataset(dynamics, self.schema, mesh, begin.time)

    write = staticmethod(export)

    def _own_level(self, nodes: float | None) -> Level:
        if self.own_data is None:
            raise UserError("A model file holds no data. Pass some, or load the run's folder.")
        check_nodes("nodes", nodes)
        return self.own_data(nodes)

    @contextmanager
    def _level(
        self, data: Any, nodes: float | None
    ) -> Iterator[tuple[Level, Callable[[int], Source] | None]]:
        if isinstance(data, Level):
            require(nodes is None, _LEVEL_HAS_A_MESH)
            self.saved.check_fits(data.schema, data.store)
            yield data, None
            return
        from data_prep.convert.raw import open_raw
        from fen_dist.forecasting.unseen import unseen_level

        with open_raw(data, self.schema) as trajectories:
            level, sources = unseen_level(self.saved, trajectories, nodes)
            yield level, sources.__getitem__

    @contextmanager
    def _starts(
        self, data: Any, name: int | str | None, starts: Iterable[Any], nodes: float | None
    ) -> Iterator[list[ForecastStart]]:
        """Yield each start once, in the order of time."""
        check_nodes("forecast.nodes", nodes)
        starts = list(starts.values if isinstance(starts, xr.DataArray) else starts)
        require(starts, "forecast.starts is empty. Name a start.")
        with ExitStack() as stack:
            if isinstance(data, Level):
                require(nodes is None, _LEVEL_HAS_A_MESH)
                first = ForecastStart.in_store(self.saved, data, name, starts[0])
                begins = [first, *(first.moved(when, self.schema) for when in starts[1:])]
            else:
                from data_prep.convert.raw import open_raw
                from fen_dist.forecasting.new_data import starts_in_raw

                raw = choose_trajectory(stack.enter_context(open_raw(data, self.schema)), name)
                begins = starts_in_raw(self.saved, raw, starts, nodes)
            begins = [own for _, own in sorted({own.start: own for own in begins}.items())]
            begins[0].warn_if_early(self.saved)
            yield begins

    def _places(self, begin: ForecastStart, at: Any) -> Domain:
        at_source = isinstance(at, str) and at == "source"
        return begin.source.domain if at_source else given_places(at, self.schema)

    def _fields(
        self,
        begins: list[ForecastStart],
        wanted: np.ndarray,
        solved: np.ndarray,
        carrier: Carrier | None,
        products: Products,
    ) -> tuple[dict[Product, np.ndarray], np.ndarray]:
        """Return each product (..., start, time, place), and the places' ages (start, place)."""
        for begin, times in zip(begins, solved, strict=True):
            begin.check_known(times, self.saved)
        span = [self.schema.format_time(time) for time in (begins[0].time, solved[-1, -1])]
        log.info(
            "Forecasting from %s to %s on %d nodes.", *span, len(begins[0].trajectory.mesh.points)
        )
        fields, ages = dict[Product, np.ndarray](), []
        for i, (values, spread) in enumerate(solve(self.saved, begins, solved)):
            begin, chosen = begins[i], np.searchsorted(solved[i], wanted[i])
            on_mesh = values[chosen], None if spread is None else spread[chosen]
            steps = (wanted[i] - begin.time) / self.saved.scaling.time_step
            there = (
                carrier(begin, steps, *on_mesh) if carrier else AtPlaces.on_mesh(begin, *on_mesh)
            )
            ages.append(there.age)
            for product, own in products(there, begin.time, steps).items():
                if not i:
                    fields[product] = np.empty((*own.shape[:-2], len(begins), *own.shape[-2:]))
                fields[product][..., i, :, :] = own
        return fields, np.array(ages)
