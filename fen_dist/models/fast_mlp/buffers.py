"""Reused CPU memory for activations.

The C library returns freed activations to the system, so each training step would fault them in
again, page by page: a fifth of its time at 1,000 nodes.
"""

import math
import weakref
from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

SPARE_BYTES = 1_250_000_000
"""Unused buffers are kept up to this total."""

_spare: defaultdict[int, list[np.ndarray]] = defaultdict(list)


def empty(shape: tuple[int, ...], dtype: torch.dtype) -> Tensor:
    """Like `torch.empty`. The memory is offered again once nothing refers to it."""
    size = math.prod(shape) * dtype.itemsize
    # Eight sizes to an octave, so that meshes of about the same size share buffers.
    grain = 1 << max(size.bit_length() - 4, 0)
    capacity = -(-size // grain) * grain
    try:
        buffer = _spare[capacity].pop()
    except IndexError:
        if sum(n * len(buffers) for n, buffers in list(_spare.items())) > SPARE_BYTES:
            _spare.clear()
        buffer = torch.empty(capacity, dtype=torch.uint8).numpy()
    lease = buffer[:size]
    weakref.finalize(lease, _spare[capacity].append, buffer)
    return torch.from_numpy(lease).view(dtype).view(shape)
