"""What the models that step from frame to frame share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils.checkpoint import checkpoint

from data_prep.io.errors import require
from fen_dist.batch import Inputs
from fen_dist.models.base import Model

STEP_TOLERANCE = 0.11
"""Calendar months count as even steps."""


class DiscreteModel(Model):
    needs_even_steps = True

    def check_steps(self, inputs: Inputs) -> None:
        past = np.diff(inputs.context_times)
        # Before a trajectory's start its first frame repeats, with steps of zero.
        steps = np.concatenate([past[past > 0], np.diff(inputs.lead_times, prepend=0).ravel()])
        worst = steps[np.abs(steps - 1).argmax()]
        require(
            abs(worst - 1) <= STEP_TOLERANCE,
            f"model.name={self.settings.name} can only take steps of {inputs.time_step:g}, but "
            f"these frames include one of {worst * inputs.time_step:g}. Use a continuous model "
            "such as tfen.",
        )

    def within_memory(self, function: Callable[..., Any], used: float, *arguments: Any) -> Any:
        """Call `function`; once `used` bytes pass `solver.memory_gb`, redo it for the gradient."""
        mode, limit = self.solver.gradient, (self.solver.memory_gb or 1.0) * 1e9
        if torch.is_grad_enabled() and mode != "direct" and (mode != "auto" or used > limit):
            return checkpoint(function, *arguments, use_reentrant=False)
        return function(*arguments)
