"""Known fields between the times at which they are given."""

import numpy as np
import torch
from torch import Tensor

from fen_dist.batch import Inputs


class Course:
    """Interpolates (known time, row, item) linearly; past the last time, its value holds.

    `window` (item,) says whose times each node or cell follows; by default the items are nodes.
    """

    def __init__(self, inputs: Inputs, values: Tensor, window: Tensor | None = None) -> None:
        self.window = inputs.window if window is None else window
        times = inputs.known_times
        # One more knot, after the last, gives every time from zero on a segment to lie in.
        self.times = inputs.per_window(times)
        self.lengths = inputs.per_window(np.diff(times, append=times[:, -1:] + 1))
        self.values = torch.cat([values, values[-1:]])

    def __call__(self, t: Tensor) -> Tensor:
        """(row, item) at the scalar time `t`, with no wait for the device."""
        segment = ((self.times <= t).sum(dim=1, keepdim=True) - 1).clamp(min=0)
        share = ((t - self.times) / self.lengths).gather(1, segment)[self.window, 0]
        index = segment[self.window, 0].expand(1, self.values.shape[1], -1)
        return torch.lerp(self.values.gather(0, index), self.values.gather(0, index + 1), share)[0]
