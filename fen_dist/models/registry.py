"""From settings to a model."""

from pkgutil import resolve_name

from fen_dist.batch import Shape
from fen_dist.models.base import Model
from fen_dist.models.settings import MODELS, ModelSettings
from fen_dist.solver.settings import SolverSettings


def build_model(shape: Shape, settings: ModelSettings, solver: SolverSettings) -> Model:
    model: Model = resolve_name(MODELS[settings.name][0])(shape, settings, solver)
    return model
