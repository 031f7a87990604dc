"""From settings to a model."""

from importlib.util import find_spec
from pkgutil import resolve_name

from data_prep.io.errors import UserError, require
from fen_dist.batch import Shape
from fen_dist.models.base import Model, PDEModel
from fen_dist.models.own_terms import term_class
from fen_dist.models.settings import MODELS, ModelSettings
from fen_dist.models.vectors import WithVectors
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
    cls: type[Model] = resolve_name(MODELS[settings.name][0])
    if not shape.vectors:
        return cls(shape, settings, solver)
    if not issubclass(cls, PDEModel):
        raise UserError(
            f"model.name={settings.name} cannot treat eastward and northward components as vectors "
            "on the sphere. Choose latent_fen, fen or tfen; or prepare a store with "
            "data.vectors=[], in which they are scalars."
        )
    return WithVectors(cls, shape, settings, solver)
