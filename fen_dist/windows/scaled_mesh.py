"""All that is the same for every window on a mesh."""

from functools import cached_property

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from data_prep.records import Mesh
from fen_dist.fem.geometry import Geometry
from fen_dist.fem.rings import adjacency
from fen_dist.scaling import Scaling
from fen_dist.windows.fill import spread
from fen_dist.windows.patches import PatchMesh

_NUMPY_TYPES = {torch.bool: np.bool_, torch.float32: np.float32, torch.float64: np.float64}


class ScaledMesh:
    """A mesh in the model's units."""

    def __init__(
        self, mesh: Mesh, scaling: Scaling, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.original, self.device, self.dtype = mesh, device, dtype
        self.points = (mesh.points - scaling.centre) / scaling.radius
        self.period = tuple(length / scaling.radius for length in mesh.period)
        self.cut, self.cell_volume = None, None
        if isinstance(mesh, PatchMesh):
            dimension = mesh.cells.shape[1] - 1
            self.cut, self.cell_volume = mesh.cut, mesh.cell_volume / scaling.radius**dimension
        # A node that training never saw takes after its neighbours, or else after the whole field.
        self.node_mean = self.complete((mesh.node_mean - scaling.mean) / scaling.std, 0.0)
        self.node_std = self.complete(mesh.node_std / scaling.std, 1.0)
        # Nothing can be learned about a field that had one value all through training.
        constant = ((self.node_std == 0) & (self.node_mean == 0)).all(axis=0)
        self.fixed = mesh.fixed | constant

    @cached_property
    def neighbours(self) -> sparse.csr_array:
        return adjacency(self.original.cells, len(self.points))

    def complete(self, values: np.ndarray, default: float) -> np.ndarray:
        """Fill the NaNs of (node, column) from the neighbours, and failing that with `default`."""
        if np.isnan(values).any():
            return np.nan_to_num(spread(values, self.neighbours), nan=default)
        return values

    @cached_property
    def tensors(self) -> tuple[Geometry, Tensor, Tensor, Tensor]:
        """The geometry, fixed mask, node means and node spreads, which then stay on the device."""
        cells, device, dtype = self.original.cells, self.device, self.dtype
        mean, std = (feature_first(x, dtype).to(device) for x in (self.node_mean, self.node_std))
        geometry = Geometry.from_mesh(
            self.points,
            cells,
            self.period,
            cut=self.cut,
            cell_volume=self.cell_volume,
            device=device,
            dtype=dtype,
        )
        return geometry, feature_first(self.fixed, torch.bool).to(device), mean, std


def feature_first(array: np.ndarray, dtype: torch.dtype) -> Tensor:
    """(..., node, feature) to a tensor (..., feature, node).

    NumPy makes the copy. In the thread that reads ahead, torch would start a second pool of
    threads, and that slows the first by half.
    """
    return torch.from_numpy(np.array(array.mT, _NUMPY_TYPES[dtype], order="C"))
