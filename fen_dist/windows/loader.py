"""The one way from trajectories to a model's `Inputs`, in training, evaluation and forecasting."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from data_prep.records import Mesh, Trajectory
from fen_dist.batch import Inputs, Targets
from fen_dist.fem.geometry import Geometry
from fen_dist.models.base import Model
from fen_dist.scaling import Scaling
from fen_dist.windows.fill import LOOKBACK, interpolate
from fen_dist.windows.filled_frames import FilledFrames
from fen_dist.windows.patches import RESIDENT_NODES, PatchMesh
from fen_dist.windows.scaled_mesh import ScaledMesh, feature_first
from fen_dist.windows.splits import Windows

RESIDENT_CELLS = 2_000_000
"""Meshes of one size are kept ready until they hold this many cells: with their recovered
derivatives, about 2 GB in 2-D."""


@dataclass(frozen=True, eq=False)
class LoadedWindow:
    """One window, read and scaled. Its tensors are still to be moved to the device."""

    mesh: ScaledMesh
    on_host: dict[str, np.ndarray]
    inputs: dict[str, Tensor]
    targets: dict[str, Tensor]


class Loader:
    """Reads windows for a model that sees `context` frames.

    With `prescribed`, fixed nodes follow their recorded values; these are then inputs, not targets.
    """

    def __init__(
        self,
        scaling: Scaling,
        context: int = 1,
        *,
        prescribed: bool = False,
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float32,
        pin_memory: bool = False,
    ) -> None:
        self.scaling, self.context, self.prescribed = scaling, context, prescribed
        self.device, self.dtype = torch.device(device), dtype
        self.pin_memory = pin_memory and self.device.type == "cuda"
        self._caches: dict[tuple[int, bool], Callable[..., ScaledMesh]] = {}
        self._filled = FilledFrames()

    @classmethod
    def of(cls, model: Model, scaling: Scaling, **options: Any) -> Self:
        """Return the loader of what `model` reads, on its device."""
        options |= {"prescribed": model.settings.prescribed, "device": model.device}
        return cls(scaling, model.context, **options)

    def with_context(self, context: int) -> "Loader":
        """Return a loader of so many frames, which shares this one's meshes."""
        other = copy(self)
        other.context = context
        return other

    def forget_meshes(self) -> None:
        self._caches.clear()

    def window(self, trajectory: Trajectory, start: int, horizon: int) -> LoadedWindow:
        """The window from frame `start`, with the next `horizon` frames as its targets."""
        frames = slice(start + 1, start + 1 + horizon)
        times = trajectory.times[frames]
        example = self.start(trajectory, start, times)
        values = self.scaling.standardise(trajectory.values[frames], times)
        observed = ~np.isnan(values) & (trajectory.mesh.weights > 0)[:, None]
        if self.prescribed:
            observed &= ~example.mesh.fixed
        unit = np.broadcast_to(self.scaling.moments(times)[1], values.shape)
        example.targets.update(
            self._tensors(values=np.where(observed, values, 0), observed=observed, unit=unit),
            weights=feature_first(trajectory.mesh.weights[:, None], self.dtype)[0],
        )
        return example

    def read(self, windows: Windows) -> list[LoadedWindow]:
        starts = enumerate(windows.starts[:, 1])
        return [self.window(windows.trajectory(i), start, windows.horizon) for i, start in starts]

    def start(self, trajectory: Trajectory, start: int, times: np.ndarray) -> LoadedWindow:
        """The inputs of a forecast from frame `start` to `times`.

        Of later frames, it reads only the forcing and, if they are prescribed, the fixed values.
        """
        scaling, mesh = self.scaling, self.scaled(trajectory.mesh)
        first = max(0, start + 1 - self.context - LOOKBACK)
        past = slice(first, start + 1)
        frames = scaling.standardise(trajectory.values[past], trajectory.times[past])
        # Before a trajectory's start, its first frame repeats.
        context = np.arange(start + 1 - self.context, start + 1).clip(0)
        chosen = slice(-self.context, None) if context[0] == start + 1 - self.context else context
        observed = ~np.isnan(frames[chosen])
        if not observed.all():
            self._filled.fill(frames, trajectory, first, mesh, wanted=int(context[0] - first))

        known = slice(
            start, min(np.searchsorted(trajectory.times, times[-1]) + 1, len(trajectory.times))
        )
        static = (trajectory.static - scaling.static_mean) / scaling.static_std
        arrays = {
            "frames": frames[chosen],
            "observed": observed,
            "static": mesh.complete(static, 0.0),
            "forcing": self._forcing(trajectory, known, mesh),
        }
        if self.prescribed:
            course = scaling.standardise(trajectory.values[known], trajectory.times[known])
            course[0] = frames[-1]
            course = np.where(mesh.fixed, course, 0)
            arrays["prescribed"] = interpolate(
                trajectory.times[known], course, trajectory.times[known]
            )

        t0 = trajectory.times[start]
        clocks = {
            "context_times": trajectory.times[context],
            "lead_times": times,
            "known_times": trajectory.times[known],
        }
        relative = {name: (t - t0) / scaling.time_step for name, t in clocks.items()}
        moments = np.reshape(scaling.moments(np.array([t0])), (2, -1))
        moments = np.hstack([moments, [scaling.forcing_mean, scaling.forcing_std]])
        on_host = {"start": np.array(t0), "moments": moments, **relative}
        return LoadedWindow(mesh, on_host, self._tensors(**arrays), {})

    def inputs(self, examples: Sequence[LoadedWindow]) -> Inputs:
        """Join examples with equally many steps into one batch on the device."""
        meshes, *per_node = zip(*(x.mesh.tensors for x in examples), strict=True)
        fixed, node_mean, node_std = (torch.cat(parts, dim=-1) for parts in per_node)
        sizes = tuple(mesh.n_nodes for mesh in meshes)
        tensors = self._join([x.inputs for x in examples])
        return Inputs(
            mesh=Geometry.union(meshes),
            meshes=meshes,
            window=torch.from_numpy(np.arange(len(sizes)).repeat(sizes)).to(self.device),
            sizes=sizes,
            fixed=fixed,
            node_mean=node_mean,
            node_std=node_std,
            prescribed=tensors.pop("prescribed", None),
            time_step=self.scaling.time_step,
            rate_unit=self.scaling.time_step / self.scaling.time_unit,
            **tensors,  # type: ignore[arg-type]
            **{name: np.stack([x.on_host[name] for x in examples]) for name in examples[0].on_host},  # type: ignore[arg-type]
        )

    def batch(self, examples: Sequence[LoadedWindow]) -> tuple[Inputs, Targets]:
        return self.inputs(examples), Targets(**self._join([x.targets for x in examples]))

    def _forcing(self, trajectory: Trajectory, known: slice, mesh: ScaledMesh) -> np.ndarray:
        times = trajectory.times[known]
        if not len(self.scaling.forcing_mean):
            return np.empty((len(times), len(mesh.points), 0))
        forcing = (trajectory.forcing[known] - self.scaling.forcing_mean) / self.scaling.forcing_std
        if np.isnan(forcing).any():
            forcing = np.stack([mesh.complete(x, 0.0) for x in interpolate(times, forcing, times)])
        return forcing

    def scaled(self, mesh: Mesh) -> ScaledMesh:
        """Keep meshes ready. Those of about one size share a cache of a length to suit them."""
        kind = len(mesh.cells).bit_length(), isinstance(mesh, PatchMesh)
        if kind not in self._caches:
            length = RESIDENT_NODES // len(mesh.points) if kind[1] else RESIDENT_CELLS >> kind[0]
            self._caches[kind] = lru_cache(max(1, length))(ScaledMesh)
        return self._caches[kind](mesh, self.scaling, self.device, self.dtype)

    def _tensors(self, **arrays: np.ndarray) -> dict[str, Tensor]:
        tensors = {
            name: feature_first(array, torch.bool if array.dtype == bool else self.dtype)
            for name, array in arrays.items()
        }
        return {k: x.pin_memory() for k, x in tensors.items()} if self.pin_memory else tensors

    def _join(self, windows: Sequence[dict[str, Tensor]]) -> dict[str, Tensor]:
        def joined(parts: list[Tensor]) -> Tensor:
            if len(parts) > 1 and not self.pin_memory:  # One copy to the device, in place of many.
                parts = [torch.cat(parts, -1)]
            moved = [part.to(self.device, non_blocking=True) for part in parts]
            return torch.cat(moved, -1) if len(moved) > 1 else moved[0]

        return {name: joined([x[name] for x in windows]) for name in windows[0]}
