"""A finished run's model and data, for the commands that use them."""

from dataclasses import replace

from data_prep.convert import pipeline
from data_prep.io.errors import require
from data_prep.io.roles import Role, values_with
from data_prep.records import Level
from data_prep.settings import DaskSettings, DataSettings
from data_prep.store import find_manifest
from fen_dist.config.keys import keys
from fen_dist.config.settings import Given, Settings
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.runs.folder import RunFolder
from fen_dist.runs.hardware import use_this_machine
from fen_dist.runs.paths import absolute


def load_model(given: Given, url: str) -> SavedModel:
    """Read the model. Only the arguments can name terms, never a file in the run's folder."""
    saved = SavedModel.load(url, given.settings.model.term_names)
    model = saved.model
    for key, wanted in given.section("model").items():
        found = getattr(model.settings, key)
        require(
            wanted in (None, found) or key not in ("name", "width", "depth", "context"),
            f"The model in {url} has model.{key}={found}, not {wanted}. Name the run.dir of "
            f"the model that you mean, or leave out model.{key}.",
        )
    solver = given.section("solver")
    changes = {k: solver[k] for k in ("eval_tolerance", "max_evaluations") if solver.get(k)}
    model.solver = replace(model.solver, **changes)
    model.settings = replace(model.settings, **values_with(given.settings.model, Role.EXECUTION))
    model.to(use_this_machine(given.settings.train).device)
    spelling = {
        k: v for k, v in given.section("data").items() if keys()[f"data.{k}"].role == Role.SPELLING
    }
    scaling = saved.scaling.with_bounds(given.settings.data.bounds, saved.schema.variables)
    schema = replace(saved.schema, reading=saved.schema.reading | spelling)
    return replace(saved, schema=schema, scaling=scaling)


def data_of_run(given: Given, folder: RunFolder) -> DataSettings:
    """Return the run's data and mesh, unless the arguments name others."""
    recorded, named = folder.settings().data, given.section("data")
    store = absolute("data.store", named.get("store") or str(recorded.store), output=False)
    # A store needs no raw files, and those may have moved or grown since the run.
    if "source" not in named and find_manifest(store):
        recorded = DataSettings(**values_with(recorded, Role.MESH))
    return replace(replace(recorded, **named), store=store)


def own_level(saved: SavedModel, url: str, nodes: float | None) -> Level:
    """Open the store of the run in the folder `url`."""
    given = Given({}, Settings())
    data = data_of_run(given, RunFolder(absolute("run.dir", url, output=False)))
    return level_for(saved, data, given.settings.dask, nodes)


def level_for(
    saved: SavedModel, data: DataSettings, dask: DaskSettings, nodes: float | None = None
) -> Level:
    """Open the level on which the model is to run, adding it to the store if it is new."""
    level = pipeline.prepare(replace(data, nodes=nodes or data.nodes), dask, min_frames=0)
    saved.check_fits(level.schema, level.store)
    return level
