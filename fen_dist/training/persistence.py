"""The forecast that nothing changes."""

from dataclasses import dataclass

import numpy as np

from fen_dist.batch import Forecast, Inputs
from fen_dist.scaling import Scaling


@dataclass(frozen=True)
class Persistence:
    """Repeats the start frame, in the data's own units."""

    scaling: Scaling

    def __call__(self, inputs: Inputs) -> Forecast:
        if self.scaling.daily_mean is None:
            return Forecast(inputs.state.expand(inputs.lead_times.shape[1], -1, -1))
        # Standardised by calendar day, the same value is another number on each day.
        times = inputs.start + inputs.time_step * np.pad(inputs.lead_times.T, ((1, 0), (0, 0)))
        mean, std = (x.reshape(*times.shape, -1) for x in self.scaling.moments(times.ravel()))
        factor, shift = (
            inputs.per_window(x[1:]).mT[..., inputs.window]
            for x in (std[0] / std, (mean[0] - mean) / std)
        )
        return Forecast(inputs.state * factor + shift)
