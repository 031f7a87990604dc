"""From settings to a model."""

from importlib.util import find_spec
from pkgutil import resolve_name

from data_prep.io.errors import require
from fen_dist.batch import Shape
from fen_dist.models.base import Model
from fen_dist.models.own_terms import term_class
from fen_dist.models.settings import MODELS, ModelSettings
from fen_dist.solver.settings import SolverSettings


def check_imports(settings: ModelSettings) -> None:
    """Refuse settings that name code which is not installed."""
    for path in settings.term_names:
        if "." in path:
            term_class(path)
    require(
        settings.node_sum != "torch_scatter" or find_spec("torch_scatter"),
        "model.node_sum=torch_scatter needs `pip install --no-build-isolation torch-scatter`.",
    )


def build_model(shape: Shape, settings: ModelSettings, solver: SolverSettings) -> Model:
    model: Model = resolve_name(MODELS[settings.name][0])(shape, settings, solver)
    return model
