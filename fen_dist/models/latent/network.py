"""The network that runs on each node."""

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from fen_dist.models.latent.products import row_product

SKIP_GAIN = 0.5


class Network(nn.Module):
    """A SiLU network beside a linear map, on rows shaped (node, input).

    What is constant over a solve enters through `condition`, as a shift of the first layer. That
    map starts at zero, so an input that is zero all through training never has an effect.
    """

    def __init__(self, inputs: int, conditions: int, outputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.condition = nn.Linear(conditions, width)
        self.first = nn.Linear(inputs, width, bias=False)
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(depth - 1))
        self.last = nn.Linear(width, outputs)
        self.skip = nn.Linear(inputs, outputs, bias=False)
        nn.init.zeros_(self.condition.weight)
        nn.init.zeros_(self.skip.weight)

    @property
    def weights(self) -> list[Tensor]:
        """Those that `forward` reads."""
        layers = self.first, self.hidden, self.last, self.skip
        return [weight for layer in layers for weight in layer.parameters()]

    def forward(self, x: Tensor, shift: Tensor, kept: Tensor | None, dtype: torch.dtype) -> Tensor:
        """Run in `dtype`. `kept` scales the first layer's units, for dropout."""
        x, given = x.to(dtype), x.dtype
        y = silu(row_product(x, self.first.weight.to(dtype), shift.to(dtype)))
        if kept is not None:
            y = y * kept
        for layer in self.hidden:
            y = silu(_layer(layer, y))
        skip = (SKIP_GAIN * self.skip.weight).to(dtype)
        return row_product(x, skip, _layer(self.last, y)).to(given)


def _layer(layer: nn.Module, x: Tensor) -> Tensor:
    return row_product(x, *(weight.to(x.dtype) for weight in layer.parameters()))
