"""All that a trained model knows of its own errors. `training.calibration` finds it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fen_dist.batch import Inputs
from fen_dist.fem.derivatives import NODES_IN_A_BLOCK
from fen_dist.models.history import History
from fen_dist.models.settings import ResolvedModelSettings
from fen_dist.uncertainty.distribution import ErrorShape
from fen_dist.uncertainty.network import SpreadNetwork
from fen_dist.uncertainty.patterns import ErrorPatterns
from fen_dist.uncertainty.situation import Situation

USEFUL_PAST = 7
"""With so many earlier steps, a forecast is taken to be as good as with all."""
UNRELATED = 2 / np.sqrt(np.pi)
"""The mean distance between two independent standard normal values: the error with no skill."""


@dataclass(frozen=True, eq=False)
class Uncertainty:
    settings: ResolvedModelSettings
    network: SpreadNetwork
    factors: np.ndarray
    """(step, feature): the validation errors over the network's, at the patterns' lead times."""
    without_past: np.ndarray
    """(step, feature): how many times larger they are for a forecast from a single frame."""
    growth: np.ndarray
    """(feature,): past the last of those, errors grow as this power of the lead time."""
    shape: ErrorShape
    patterns: ErrorPatterns
    local: bool = False
    """See `Situation`."""

    def spread(self, inputs: Inputs, values: Tensor) -> Tensor:
        """Return the expected absolute error of the forecast `values` (step, feature, node)."""
        known, leads = self.patterns.leads, inputs.lead_times.T
        situation = Situation(inputs, self.settings, len(known), self.local)
        network, size = self.network.to(values), NODES_IN_A_BLOCK[values.device.type]
        steps = (torch.cat([*map(network, rows.split(size))]) for rows in situation.rows(values))
        spread = torch.stack([step.T for step in steps])

        def at_nodes(factors: np.ndarray) -> Tensor:
            return inputs.to_device(factors)[..., inputs.window]

        factors, worse = (
            np.stack([np.interp(leads, known, own) for own in table.T], axis=1)
            for table in (self.factors, self.without_past)
        )
        factors *= worse ** (1 - History(inputs).span / USEFUL_PAST).clip(0)
        spread = spread * at_nodes(factors * np.sqrt(leads / known[0]).clip(max=1)[:, None])
        later = at_nodes((leads / known[-1]).clip(1)[:, None] ** self.growth[:, None])
        return spread.maximum((spread * later).clamp(max=UNRELATED)) * ~situation.certain

    def tensors(self) -> dict[str, Tensor]:
        arrays = {"factors": self.factors, "without_past": self.without_past}
        arrays |= {"growth": self.growth, "quantiles": self.shape.quantiles}
        arrays["local"] = np.array([self.local])
        arrays |= {f"patterns/{name}": x for name, x in vars(self.patterns).items()}
        tensors = {name: torch.tensor(np.ascontiguousarray(x)) for name, x in arrays.items()}
        return tensors | {f"network/{k}": x for k, x in self.network.state_dict().items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor], settings: ResolvedModelSettings) -> Self:
        network = SpreadNetwork(len(tensors["network/mean"]), len(tensors["growth"]))
        network.load_state_dict({key: tensors[f"network/{key}"] for key in network.state_dict()})
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        return cls(
            settings,
            network.eval().requires_grad_(False),
            arrays["factors"],
            arrays["without_past"],
            arrays["growth"],
            ErrorShape(arrays["quantiles"]),
            ErrorPatterns(*(arrays[f"patterns/{name}"] for name in ("points", "leads", "scores"))),
            bool(arrays.get("local", False)),
        )
