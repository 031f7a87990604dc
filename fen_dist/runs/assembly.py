"""A run's first model and its scaling."""

import torch

from data_prep.errors import UserError
from data_prep.records import Level
from fen_dist.config.settings import Settings
from fen_dist.fem.geometry import Geometry, spacing
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.models.base import Model
from fen_dist.models.registry import build_model
from fen_dist.scaling import Scaling


def _parent(settings: Settings, level: Level) -> SavedModel | None:
    if not settings.train.init_from:
        return None
    parent = SavedModel.load(settings.train.init_from, settings.model.terms or ())
    parent.check_fits(level.schema, "this data")
    return parent


def _fitted_scaling(settings: Settings, level: Level) -> Scaling:
    standard = settings.train.units == "standard"
    return Scaling.fit(
        level.statistics,
        level.schema.calendar,
        scale_time=standard,
        scale_coordinates=standard or settings.train.scale_coordinates,
    )


def training_resolution(settings: Settings, level: Level) -> float | None:
    """The node spacing of the first training mesh, or the one that `train.init_from` learned on."""
    if parent := _parent(settings, level):
        return parent.model.settings.resolution
    mesh = next(t.mesh for t in level.trajectories if t.splits["train"])
    points = mesh.points / _fitted_scaling(settings, level).radius
    geometry = Geometry.from_mesh(points, mesh.cells, dtype=torch.float64)
    # Rounded, so that the last digits of another machine's arithmetic make no other run of it.
    return float(f"{spacing(geometry.mass.sum() / geometry.n_cells, points.shape[1]):.5g}")


def new_model(settings: Settings, level: Level) -> tuple[Model, Scaling]:
    """The same on every rank: from the seed, or from `train.init_from`."""
    train, parent = settings.train, _parent(settings, level)
    scaling = parent.scaling if parent else _fitted_scaling(settings, level)
    torch.manual_seed(train.seed)
    model = build_model(scaling.shape, settings.model, settings.solver)
    if not parent:
        return model, scaling
    try:
        model.load_state_dict(parent.model.state_dict())
    except RuntimeError:
        theirs, ours = vars(parent.model.settings), vars(model.settings)
        needed = " ".join(f"model.{key}={theirs[key]}" for key in ours if theirs[key] != ours[key])
        raise UserError(
            f"The weights of train.init_from={train.init_from} do not fit this model. Set {needed}."
        ) from None
    return model, scaling
