"""A running mean of the weights, which is what validation sees."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor


class WeightAverage:
    """Reaches back over about `share` of the steps so far; with 0, it is the weights themselves."""

    def __init__(self, parameters: Sequence[Tensor], share: float) -> None:
        self.parameters, self.share = parameters if share else [], share
        self.means = [parameter.detach().clone() for parameter in self.parameters]

    @torch.no_grad()
    def update(self, steps: int) -> None:
        for mean, parameter in zip(self.means, self.parameters, strict=True):
            mean.lerp_(parameter, 1 / max(1.0, self.share * steps))

    @contextmanager
    def applied(self) -> Iterator[None]:
        self._swap()
        try:
            yield
        finally:
            self._swap()

    @torch.no_grad()
    def _swap(self) -> None:
        for mean, parameter in zip(self.means, self.parameters, strict=True):
            own = parameter.clone()
            parameter.copy_(mean)
            mean.copy_(own)
