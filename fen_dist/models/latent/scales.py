"""The sizes in which the latent FEN measures the state, and the bounds that it keeps."""

import torch
from torch import Tensor, nn

from fen_dist.batch import Inputs, TrainingSummary

HIDDEN_BOUND = 6.0
DRIFT_RANGE = 4.0
"""A drifting field may leave its trailing mean by this many usual departures."""
MARGIN = 1.0
"""How far a forecast may pass its range, in the unit of the state."""
_LEAST = 1e-4


class Scales(nn.Module):
    """Figures of the training split, each (feature, 1). They are saved with the weights."""

    change: Tensor
    departure: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, features: int, *, drift: bool) -> None:
        super().__init__()
        self.drift = drift
        for name, value in {"change": 0.25, "departure": 1.0, "low": -4.0, "high": 4.0}.items():
            self.register_buffer(name, torch.full((features, 1), value))

    def adapt(self, summary: TrainingSummary) -> None:
        self.change[:, 0] = summary.change.clamp(min=_LEAST)
        self.departure[:, 0] = summary.from_trailing_mean.clamp(min=_LEAST)
        self.low[:, 0], self.high[:, 0] = summary.low, summary.high

    @property
    def unit(self) -> Tensor:
        """(feature, 1): the size of the state's departure from its level."""
        return self.departure if self.drift else torch.ones_like(self.departure)

    def bounds(self, inputs: Inputs, level: Tensor) -> tuple[Tensor, Tensor]:
        """Return the floor and the ceiling (feature, node), which take in the start frame too."""
        low, high = (-DRIFT_RANGE, DRIFT_RANGE) if self.drift else (self.low, self.high)
        given = ((inputs.state - level) / self.unit)[None]
        if inputs.prescribed is not None:
            course = (inputs.prescribed - level) / self.unit * inputs.fixed
            given = torch.cat([given, course])
        least = (-inputs.largest(-given.amin(dim=0))).clamp(max=low)
        most = inputs.largest(given.amax(dim=0)).clamp(min=high)
        floor, ceiling = (self.unit * x[:, inputs.window] for x in (least - MARGIN, most + MARGIN))
        return level + floor, level + ceiling
