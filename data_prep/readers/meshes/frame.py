"""One frame of a simulation, whatever its file format."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class MeshFrame:
    points: np.ndarray
    """(node, 2 or 3)"""
    dim: int
    """The highest dimension of a cell. Cells of lower ones mark boundaries."""
    split: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    """From the points (node, dim) to simplices, and the cell that each came from."""
    cell_count: int
    point_data: dict[str, np.ndarray]
    cell_data: dict[str, np.ndarray]
    field_data: dict[str, np.ndarray]
