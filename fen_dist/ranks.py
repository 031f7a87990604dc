"""The loop's view of the workers that it runs on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


class PeerLost(Exception):
    """The ranks could not meet, because one has died or cannot be reached."""


@dataclass(frozen=True)
class Ranks:
    """This process's place among the workers. By default it is alone."""

    rank: int = 0
    size: int = 1
    device: torch.device = torch.device("cpu")  # noqa: RUF009

    @classmethod
    def of_process_group(cls, device: torch.device) -> Self:
        return cls(dist.get_rank(), dist.get_world_size(), device)

    @property
    def leads(self) -> bool:
        """Whether this is the one rank that writes files and reports."""
        return self.rank == 0

    def sum_(self, tensor: Tensor) -> Tensor:
        """Add up `tensor` over all ranks, in place. Every rank must call it."""
        if self.size > 1:
            with _meeting():
                dist.all_reduce(tensor)
        return tensor

    def sum(self, array: np.ndarray) -> np.ndarray:
        return self.sum_(torch.tensor(array, device=self.device)).cpu().numpy()

    def first(self, text: str | None) -> str | None:
        """The lowest rank's `text` that is not None. Every rank must call it."""
        return next((x for x in self.gather(text) if x is not None), None)

    def gather(self, value: T) -> list[T]:
        """Each rank's `value`. Every rank must call it."""
        values = [value] * self.size
        if self.size > 1:
            with _meeting():
                dist.all_gather_object(values, value)
        return values

    def from_leader(self, value: T) -> T:
        """The first rank's `value`. Every rank must call it."""
        values = [value]
        if self.size > 1:
            with _meeting():
                dist.broadcast_object_list(values)
        return values[0]


@contextmanager
def _meeting() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:  # gloo has no error class of its own.
        raise PeerLost(str(error)) from error
