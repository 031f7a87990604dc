"""Model inputs from NumPy arrays, with no store and no scaling."""

import numpy as np
import torch

from data_prep.io.errors import require
from data_prep.records import Mesh, Trajectory
from fen_dist.batch import Inputs, Shape
from fen_dist.scaling import Scaling
from fen_dist.windows.loader import Loader


def inputs_from_arrays(
    points: np.ndarray,
    values: np.ndarray,
    times: np.ndarray,
    *,
    cells: np.ndarray | None = None,
    fixed: np.ndarray | None = None,
    context: int = 1,
    device: torch.device | str = "cpu",
    dtype: torch.dtype = torch.float32,
) -> Inputs:
    """Return a model's inputs for forecasts from the given values.

    Args:
        points: The nodes' coordinates, shaped (node, space).
        values: The state at the start, shaped (node, feature), or (window, node, feature).
        times: The start and then the times to forecast, shaped (time,), or (window, time).
        cells: The nodes of each cell, shaped (cell, vertex). By default, points are triangulated.
        fixed: Which values stay as they are, shaped (node, feature).
        context: How many frames the model reads. The start frame repeats.
        device, dtype: Those of the model.

    Example:
        forecast = model(inputs_from_arrays(points, np.sin(points), times=[0.0, 0.5, 2.0]))
    """
    points = np.asarray(points, np.float64).reshape(len(points), -1)
    values, times = np.array(values, ndmin=3), np.array(times, np.float64, ndmin=2)
    require(
        values.shape[:2] == (len(times), len(points)),
        f"Expected values for {len(times)} window(s) of {len(points)} nodes, shaped "
        f"(window, node, feature), but they are shaped {values.shape}.",
    )
    require(
        times.shape[1] > 1 and (np.diff(times) > 0).all(),
        "Give the start time and at least one more, in increasing order.",
    )
    if cells is None:
        from data_prep.meshing import triangulate

        cells = triangulate(points)
    unknown = np.full(values.shape[1:], np.nan)
    fixed = np.zeros(unknown.shape, bool) if fixed is None else fixed
    mesh = Mesh(points=points, cells=cells, fixed=fixed, node_mean=unknown, node_std=unknown)
    scaling = Scaling.identity(Shape(values.shape[2], points.shape[1]))
    loader = Loader(scaling, context, device=device, dtype=dtype)
    return loader.inputs(
        [
            loader.start(_one_frame(mesh, state, t[0]), 0, t[1:])
            for state, t in zip(values, times, strict=True)
        ]
    )


def _one_frame(mesh: Mesh, state: np.ndarray, time: float) -> Trajectory:
    nothing = np.empty((1, len(state), 0))
    return Trajectory("", mesh, np.array([time]), {}, nothing[0], state[None], nothing, np.ones(1))
