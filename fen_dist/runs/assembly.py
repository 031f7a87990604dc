"""A run's first model and its scaling."""

import torch

from data_prep.errors import UserError
from data_prep.records import Level
from fen_dist.config.settings import Settings
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.models.base import Model
from fen_dist.models.registry import build_model
from fen_dist.scaling import Scaling


def new_model(settings: Settings, level: Level) -> tuple[Model, Scaling]:
    """The same on every rank: from the seed, or from `train.init_from`."""
    train = settings.train
    scaling = Scaling.fit(
        level.statistics,
        level.schema.calendar,
        scale_time=train.units == "standard",
        scale_coordinates=train.units == "standard" or train.scale_coordinates,
    )
    torch.manual_seed(train.seed)
    model = build_model(scaling.shape, settings.model, settings.solver)
    if not train.init_from:
        return model, scaling

    parent = SavedModel.load(train.init_from, settings.model.terms or ())
    parent.check_fits(level.schema, "this data")
    try:
        model.load_state_dict(parent.model.state_dict())
    except RuntimeError:
        theirs, ours = vars(parent.model.settings), vars(model.settings)
        needed = " ".join(f"model.{key}={theirs[key]}" for key in ours if theirs[key] != ours[key])
        raise UserError(
            f"The weights of train.init_from={train.init_from} do not fit this model. Set {needed}."
        ) from None
    return model, parent.scaling
