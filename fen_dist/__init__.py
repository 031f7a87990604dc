"""Finite Element Networks: learn the dynamics of a physical system from sparse observations."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Collection
    from os import PathLike

    from fen_dist.forecasting.forecaster import Forecaster

__all__ = ["load"]


def load(path: str | PathLike[str], terms: Collection[str] = (), device: str = "cpu") -> Forecaster:
    """Open a trained model.

    Args:
        path: A run folder or a model file, at a path or URL.
        terms: The import paths of your own term classes, which are imported only if named here.
        device: Where to compute, such as `"cuda"`.

    Example:
        forecast = fen_dist.load("runs/currents").forecast("newest/", steps=10)
    """
    from fen_dist.forecasting.forecaster import Forecaster
    from fen_dist.forecasting.model_file import SavedModel

    saved = SavedModel.load(str(path), terms)
    saved.model.to(device)
    return Forecaster(saved)
