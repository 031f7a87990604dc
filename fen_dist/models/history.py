"""The context frames, resampled at whole steps before the start."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fen_dist.batch import Inputs

TRAILING_STEPS = 30
FEWEST_MEAN_CYCLES = 3


@dataclass(frozen=True, eq=False)
class History:
    """Frames that repeat an earlier one's time, or lie before a long gap, count as unknown."""

    inputs: Inputs

    @property
    def usable(self) -> np.ndarray:
        """(window, context)"""
        times = self.inputs.context_times
        return np.asarray((np.diff(times, append=1) > 0) & (times > -2 * times.shape[1]))

    @property
    def span(self) -> np.ndarray:
        """(window,): how many steps back the frames reach."""
        return np.asarray(-np.where(self.usable, self.inputs.context_times, 0).min(axis=1))

    def before(self, lags: np.ndarray) -> Tensor:
        """Return (lag, feature, node), linear between frames. The earliest holds before that."""
        numbers = np.arange(len(self.inputs.frames))
        windows = zip(self.inputs.context_times, self.usable, strict=True)
        places = np.array([np.interp(-lags, times[own], numbers[own]) for times, own in windows])
        return self._mix(self.inputs.frames, (1 - abs(places[..., None] - numbers)).clip(0))

    def trailing_mean(self, frames: Tensor | None = None) -> Tensor:
        """Return (feature, node): the recent mean of the frames, or of others at their times."""
        recent = self.usable & (self.inputs.context_times > 0.5 - TRAILING_STEPS)
        weights = (recent / recent.sum(axis=1, keepdims=True))[:, None]
        return self._mix(self.inputs.frames if frames is None else frames, weights)[0]

    def last_cycle(self, steps: float) -> "Cycle":
        """Return the course of the last `steps` steps; none where the frames are too few."""
        course = self.before(np.linspace(steps, 0, round(steps) + 1))
        known = self.inputs.to_device(self.span >= steps - 1e-3)[self.inputs.window]
        return Cycle((course - course[0]) * known, steps)

    def mean_cycle(self, steps: int) -> "Cycle":
        """Return the mean course over the last cycles of `steps` steps, as far as they agree."""
        inputs, most = self.inputs, (len(self.inputs.frames) - 1) // steps
        course = self.before(np.arange(most * steps, -1, -1))
        changes = course.diff(dim=0).unflatten(0, (most, steps))
        changes = changes - changes.mean(dim=1, keepdim=True)  # A trend is no part of it.
        known = np.arange(most, 0, -1)[:, None] * steps <= self.span + 1e-3
        known = known & (known.sum(axis=0) >= FEWEST_MEAN_CYCLES)
        counts = known.sum(axis=0).clip(2)
        shares, freedom = (
            inputs.to_device(x)[..., inputs.window] for x in (known / counts, counts - 1)
        )
        mean = (shares[:, None, None] * changes).sum(dim=0)
        noise = (shares[:, None] * (changes - mean).square().sum(dim=1)).sum(dim=0) / freedom
        # Wiener's filter: keep the share of the mean's power that is not noise.
        kept = (1 - noise / mean.square().sum(dim=0).clamp(min=1e-12)).clamp(min=0) * ~inputs.fixed
        return Cycle(torch.cat([0 * mean[:1], (kept * mean).cumsum(dim=0)]), steps)

    def _mix(self, frames: Tensor, weights: np.ndarray) -> Tensor:
        """Combine each window's frames with its own `weights` (window, row, context)."""
        if len(set(self.inputs.sizes)) == 1:
            stacked = frames.unflatten(2, (len(weights), -1))
            return torch.einsum("wrc,cfwn->rfwn", self.inputs.to_device(weights), stacked).flatten(
                2
            )
        windows = frames.split(list(self.inputs.sizes), dim=-1)
        pairs = zip(self.inputs.to_device(weights), windows, strict=True)
        return torch.cat([torch.tensordot(own, x, dims=1) for own, x in pairs], dim=-1)


@dataclass(frozen=True, eq=False)
class Cycle:
    """The change over the last cycle, as if it went on in the same way."""

    course: Tensor
    """(knot, feature, node), from zero, at even times over the cycle."""
    steps: float

    def change(self, t: Tensor) -> Tensor:
        """Return (feature, node): the change from the start to `t`, a scalar or one a node."""
        intervals = len(self.course) - 1
        place = (t % self.steps * intervals / self.steps).expand(1, *self.course.shape[1:])
        knot = place.long().clamp(max=intervals - 1)
        ends = self.course.gather(0, knot), self.course.gather(0, knot + 1)
        return torch.lerp(*ends, place - knot)[0] + t // self.steps * self.course[-1]

    def about_mean(self, inputs: Inputs, times: np.ndarray) -> Tensor:
        """Return (time, feature, node): its departure from its mean at `times` (window, time)."""
        at_nodes = (own[inputs.window] for own in inputs.to_device(times.T))
        return torch.stack([self.change(t) for t in at_nodes]) - self.course[1:].mean(dim=0)

    def slope(self, t: Tensor) -> Tensor:
        """Return its mean rate over the step around `t`, which is continuous in `t`."""
        return self.change(t + 0.5) - self.change(t - 0.5)
