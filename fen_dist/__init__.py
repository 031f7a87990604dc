"""Finite Element Networks: learn the dynamics of a physical system from sparse observations."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Collection
    from os import PathLike

    from data_prep.records import Level
    from fen_dist.forecasting.forecaster import Forecaster

__all__ = ["fit", "load"]


def fit(
    source: Any = None, /, run_dir: str | PathLike[str] | None = None, **settings: Any
) -> Forecaster:
    """Train as `python -m fen_dist.train` does, printing its progress, and return the best model.

    Args:
        source: The data: an xarray object (or a list or dictionary of them, one a trajectory), a
            pandas table, paths of raw files, or a store. It may also be passed as `data=`.
        run_dir: The run's folder. The same call on the same folder resumes the run. By default, a
            folder in `./runs`.
        **settings: A dictionary for each section of settings; and `preset`, a name or a file.

    Example:
        forecaster = fen_dist.fit(table, "runs/air", data={"hold_out": 0.1}, train={"epochs": 2})
    """
    from fen_dist import fitting

    if source is None and not isinstance(settings.get("data"), dict):
        source = settings.pop("data", None)
    run = fitting.fit(source, run_dir, settings)
    return load(str(run.run.dir), run.model.term_names)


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

    def own_data(nodes: float | None) -> Level:
        from fen_dist.runs.trained import own_level

        return own_level(saved, str(path), nodes)

    return Forecaster(saved, None if str(path).endswith(".safetensors") else own_data)
