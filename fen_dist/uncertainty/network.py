"""A small network that tells a forecast's absolute error from its situation."""

from typing import Self

import torch
from torch import Tensor, nn

WIDTH, DROPOUT = 32, 0.1
STEPS, BATCH, RATE = 200, 1024, 1e-2
WEIGHT_DECAY = 3.0
"""With less, or with more steps, it learns the training windows' own weather."""
_FURTHEST_INPUT = 5.0
_LEAST_ERROR = 1e-6


class SpreadNetwork(nn.Module):
    """Maps (row, column) to (row, feature), in standardised units."""

    mean: Tensor
    gain: Tensor
    typical: Tensor

    def __init__(self, columns: int, features: int) -> None:
        super().__init__()
        self.hidden, self.last = nn.Linear(columns, WIDTH), nn.Linear(WIDTH, features)
        for weight in self.last.parameters():
            nn.init.zeros_(weight)
        for name, size in {"mean": columns, "gain": columns, "typical": features}.items():
            self.register_buffer(name, torch.ones(size))

    def forward(self, situations: Tensor) -> Tensor:
        x = ((situations - self.mean) * self.gain).clamp(-_FURTHEST_INPUT, _FURTHEST_INPUT)
        x = x.nan_to_num()
        x = nn.functional.dropout(x, DROPOUT, self.training)
        spread: Tensor = self.typical * self.last(nn.functional.silu(self.hidden(x))).exp()
        return spread

    @classmethod
    @torch.enable_grad()
    def fit(cls, situations: Tensor, errors: Tensor) -> Self:
        """Maximise a Laplace distribution's likelihood of `errors`, which are NaN where missing."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            network = cls(situations.shape[1], errors.shape[1])
            network.mean = situations.nanmean(dim=0).nan_to_num()
            std = (situations - network.mean).square().nanmean(dim=0).sqrt()
            network.gain = torch.where(std > 1e-4, 1 / std, 0)  # What never varied is not heeded.
            network.typical = errors.abs().nanmean(dim=0).nan_to_num(1).clamp(min=_LEAST_ERROR)
            known, sizes = ~errors.isnan(), errors.abs().nan_to_num() / network.typical
            optimiser = torch.optim.AdamW(network.parameters(), RATE, weight_decay=WEIGHT_DECAY)
            for step in range(STEPS):
                rows = torch.randint(len(situations), (min(BATCH, len(situations)),))
                # The floor keeps errors that are exactly zero from pulling it down without end.
                spread = network(situations[rows]) / network.typical + 1e-3
                optimiser.param_groups[0]["lr"] = RATE * (1 - step / STEPS)
                optimiser.zero_grad()
                ((spread.log() + (sizes[rows] + 1e-3) / spread) * known[rows]).mean().backward()
                optimiser.step()
        return network.eval().requires_grad_(False)
