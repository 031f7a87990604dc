"""Inputs that change during a forecast: given fields, and the phase of a period."""

import numpy as np
import torch
from torch import Tensor

from fen_dist.batch import Inputs


class TimeInterpolant:
    """Interpolates (known time, row, node) linearly; past the last time, its value holds."""

    def __init__(self, inputs: Inputs, values: Tensor) -> None:
        self.window = inputs.window
        times = inputs.known_times
        # One more knot, after the last, gives every time from zero on a segment to lie in.
        self.times = inputs.to_device(times)
        self.lengths = inputs.to_device(np.diff(times, append=times[:, -1:] + 1))
        self.values = torch.cat([values, values[-1:]])

    def __call__(self, t: Tensor) -> Tensor:
        """(row, node) at the time `t`, a scalar or (window, 1), with no wait for the device."""
        segment = ((self.times <= t).sum(dim=1, keepdim=True) - 1).clamp(min=0)
        share = ((t - self.times) / self.lengths).gather(1, segment)[self.window, 0]
        index = segment[self.window, 0].expand(1, self.values.shape[1], -1)
        return torch.lerp(self.values.gather(0, index), self.values.gather(0, index + 1), share)[0]


class Phase:
    """The sine and the cosine of the phase of `period`, which is in the data's time unit."""

    def __init__(self, inputs: Inputs, period: float) -> None:
        # The start's phase is taken in float64, since its time may be 1e9.
        angles = 2 * np.pi * (inputs.start / period % 1) + np.array([[0], [np.pi / 2]])
        self.angles = inputs.to_device(angles)
        self.speed = 2 * np.pi * inputs.time_step / period

    def __call__(self, t: Tensor) -> Tensor:
        """(2, window) at the time `t`, a scalar or (window, 1)."""
        return self.angles.add(t.flatten(), alpha=self.speed).sin()
