"""A run's first model: its settings, its scaling and its weights."""

from dataclasses import replace

import torch

from data_prep.io import files
from data_prep.io.errors import UserError, require
from data_prep.records import Level, volumes
from fen_dist.config.settings import Settings
from fen_dist.fem.geometry import spacing
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.models.base import Model
from fen_dist.models.fen.terms import GAIN
from fen_dist.models.registry import build_model
from fen_dist.models.settings import MODELS, ResolvedModelSettings
from fen_dist.runs.bounds import bounds_by_rule
from fen_dist.runs.data_rules import with_data_rules
from fen_dist.scaling import Scaling
from fen_dist.windows.splits import Windows

PARENT = "parent.safetensors"
"""A run's own copy of `train.init_from`, which may be trained on, moved or deleted afterwards."""
_FROM_DATA = ("cycles", "cycle_steps", "mean_cycle", "drift", "memory_stages")


def load_parent(settings: Settings) -> SavedModel | None:
    if not settings.train.init_from:
        return None
    copy = f"{settings.run.dir}/{PARENT}"
    url = copy if files.exists(copy) else settings.train.init_from
    return SavedModel.load(url, settings.model.term_names)


def _fitted_scaling(settings: Settings, level: Level) -> Scaling:
    standard = settings.train.units == "standard"
    lengths = standard or settings.train.scale_coordinates
    return Scaling.fit(
        level.statistics, level.schema, scale_time=standard, scale_coordinates=lengths
    )


def resolve_model(
    settings: Settings, level: Level, horizon: int, *, resuming: bool
) -> ResolvedModelSettings:
    """Fill in the model's settings that follow from the data."""
    given = settings.model
    if "drift" in MODELS[given.name][1]:
        if (parent := load_parent(settings)) and parent.model.settings.name == given.name:
            unset = [key for key in _FROM_DATA if getattr(given, key) is None]
            given = replace(given, **{key: getattr(parent.model.settings, key) for key in unset})
        train = Windows.of_split(level, "train", horizon)
        given = with_data_rules(given, train, _fitted_scaling(settings, level))
    model = given.resolved()
    trained_on = {t.mesh for t in level.trajectories if t.splits["train"]}
    if any(t.mesh not in trained_on for t in level.trajectories):
        # A lone trajectory's node means give away its future, and new meshes have none.
        model = replace(model, node_statistics=False)
    if model.terms and not resuming:
        resolution, unit = _lengths(settings, level)
        model = replace(
            model,
            resolution=model.resolution or resolution,
            velocity_unit=model.velocity_unit or unit,
        )
    if "horizon" in MODELS[model.name][1]:
        model = replace(model, horizon=model.horizon or horizon)
    if isinstance(model.period, str):
        require(
            level.schema.year,
            f"model.period={model.period} needs dated data. Give the period as a number, in the "
            "data's time unit.",
        )
        model = replace(model, period=level.schema.year if model.period == "year" else 1.0)
    return model


def _lengths(settings: Settings, level: Level) -> tuple[float | None, float | None]:
    """Return the resolution and the unit of velocity. Trained weights keep their own."""
    if parent := load_parent(settings):
        return parent.model.settings.resolution, parent.model.settings.velocity_unit
    resolution = settings.model.resolution or _node_spacing(settings, level)
    # In the paper's unit, the domain's radius, one of Adam's steps changes the velocity by many
    # cells a frame. On a fine mesh, training then seldom recovers.
    scaled = settings.train.units == "standard" and settings.model.has_paper_transport
    return resolution, float(f"{GAIN * resolution:.5g}") if scaled else None


def _node_spacing(settings: Settings, level: Level) -> float:
    """Return the first training mesh's node spacing, in scaled coordinates."""
    mesh = next(t.mesh for t in level.trajectories if t.splits["train"])
    points, cells = mesh.unrolled
    volume = volumes(points / _fitted_scaling(settings, level).radius, cells).mean()
    # Rounded, so that the last digits of another machine's arithmetic make no other run of it.
    return float(f"{spacing(volume, cells.shape[1] - 1):.5g}")


def new_model(settings: Settings, level: Level) -> tuple[Model, Scaling]:
    """Build the model, the same on every rank: from the seed, or from `train.init_from`."""
    train, parent = settings.train, load_parent(settings)
    if parent:
        parent.check_fits(level.schema, "this data")
    scaling = parent.scaling if parent else _fitted_scaling(settings, level)
    by_rule = {} if parent else bounds_by_rule(level)
    scaling = scaling.with_bounds(by_rule | settings.data.bounds, level.schema.variables)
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
