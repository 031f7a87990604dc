"""The loop's view of the workers that it runs on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Ranks:
    """This process's place among the workers. By default it is alone."""

    rank: int = 0
    size: int = 1
    device: torch.device = torch.device("cpu")  # noqa: RUF009

    @classmethod
    def of_process_group(cls, device: torch.device) -> Ranks:
        return cls(dist.get_rank(), dist.get_world_size(), device)

    @property
    def leads(self) -> bool:
        """Whether this is the one rank that writes files and reports."""
        return self.rank == 0

    def sum_(self, tensor: Tensor) -> Tensor:
        """Add up `tensor` over all ranks, in place. Every rank must call it."""
        if self.size > 1:
            dist.all_reduce(tensor)
        return tensor

    def sum(self, array: np.ndarray) -> np.ndarray:
        return self.sum_(torch.tensor(array, device=self.device)).cpu().numpy()

    def first(self, text: str | None) -> str | None:
        """The lowest rank's `text` that is not None. Every rank must call it."""
        texts: list[str | None] = [text] * self.size
        if self.size > 1:
            dist.all_gather_object(texts, text)
        return next((x for x in texts if x is not None), None)
