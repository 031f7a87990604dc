"""What a baseline may read besides the state: the same as FEN, so that comparisons are fair."""

import numpy as np
import torch
from torch import Tensor

from fen_dist.batch import Inputs, Shape
from fen_dist.models.settings import ModelSettings
from fen_dist.models.time_inputs import Phase, TimeInterpolant


class ExogenousInputs:
    """Positions, static fields, the period's phase, forcing and fixed values, all (row, node).

    A time is a scalar, or one for each window (window, 1).
    """

    def __init__(self, inputs: Inputs, settings: ModelSettings) -> None:
        self.inputs = inputs
        self.constant = inputs.static
        if settings.position:
            self.constant = torch.cat([inputs.mesh.points, inputs.static])
        self.forcing = TimeInterpolant(inputs, inputs.forcing) if inputs.forcing.shape[1] else None
        self.prescribed = (
            None if inputs.prescribed is None else TimeInterpolant(inputs, inputs.prescribed)
        )
        self.phase = Phase(inputs, float(settings.period)) if settings.period else None

    @staticmethod
    def rows(shape: Shape, settings: ModelSettings) -> tuple[int, int]:
        """How many rows are constant, and how many vary."""
        constant = (shape.space if settings.position else 0) + shape.static
        return constant, (2 if settings.period else 0) + shape.forcing

    def varying(self, t: Tensor) -> Tensor:
        rows = [self.constant[:0]]
        if self.phase is not None:
            rows.append(self.phase(t)[:, self.inputs.window])
        if self.forcing is not None:
            # Forcing is known from the start frame on.
            rows.append(self.forcing(t.clamp(min=0)))
        return torch.cat(rows)

    def with_fixed(self, t: Tensor, u: Tensor) -> Tensor:
        """Return the state `u` with the values that the fixed nodes have at `t`."""
        values = self.inputs.state if self.prescribed is None else self.prescribed(t)
        return torch.where(self.inputs.fixed, values, u)

    def frame_times(self) -> Tensor:
        """(frame, window, 1): the times of the context frames, and then those to forecast."""
        times = np.hstack([self.inputs.context_times, self.inputs.lead_times])
        return self.inputs.to_device(times.T[..., None])
