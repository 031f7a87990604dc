"""`model.safetensors`: a trained model with all that a forecast needs, and no pickle."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError

from data_prep.io import files
from data_prep.io.errors import UserError, require
from data_prep.io.formats import from_tree, require_known_format, to_tree
from data_prep.io.roles import Role, upgrade_section, values_with
from data_prep.records import SAME, Mesh, Schema, conversion
from data_prep.settings import upgrade_schema
from fen_dist.forecasting.trained_on import TrainedSpan
from fen_dist.models.base import Model
from fen_dist.models.registry import build_model
from fen_dist.models.settings import ModelSettings
from fen_dist.scaling import Scaling
from fen_dist.solver.settings import SolverSettings
from fen_dist.uncertainty.calibrated import Uncertainty
from fen_dist.windows.loader import Loader

FORMAT = 2
FILE_NAME = "model.safetensors"
_SAVED = ~(Role.EXECUTION | Role.MACHINE)
_MESH_KEYS = ("points", "cells", "fixed", "node_mean", "node_std", "source_nodes")
"""The file's names for the arrays of `Mesh`, in their order."""


@dataclass(frozen=True, eq=False)
class SavedModel:
    model: Model
    scaling: Scaling
    schema: Schema
    mesh: Mesh
    """The training mesh (of several, the first), with its node statistics."""
    static: np.ndarray
    """(node, static field) on that mesh, in the data's units."""
    horizon: int
    """The number of steps that it was trained and validated on."""
    trained_on: list[TrainedSpan] = field(default_factory=list)
    """Its own training frames, and those of the models that it started from."""
    uncertainty: Uncertainty | None = None
    """None in a model of format 1, and in a sweep's trials."""

    def save(self, url: str) -> None:
        header = {
            "format": FORMAT,
            "model": values_with(self.model.settings, _SAVED),
            "solver": values_with(self.model.solver, _SAVED),
            "scaling": to_tree(self.scaling),
            "schema": to_tree(self.schema),
            "horizon": self.horizon,
            "trained_on": [to_tree(span) for span in self.trained_on],
        }
        arrays = {
            f"mesh/{k}": x for k, x in zip(_MESH_KEYS, vars(self.mesh).values(), strict=False)
        }
        arrays |= {
            "static": self.static,
            "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        }
        tensors = {name: torch.tensor(np.ascontiguousarray(x)) for name, x in arrays.items()}
        tensors |= {f"weights/{k}": x.contiguous() for k, x in self.model.state_dict().items()}
        if self.uncertainty:
            tensors |= {f"uncertainty/{k}": x for k, x in self.uncertainty.tensors().items()}
        files.write(url, safetensors.torch.save(tensors))

    def check_fits(self, schema: Schema, where: str) -> None:
        """Refuse data whose numbers mean something else than those that the model learned from."""
        for what in ("variables", "static", "forcing", "calendar", "projection", "east_north"):
            ours, theirs = getattr(self.schema, what), getattr(schema, what)
            require(
                ours == theirs,
                f"The model was trained with the {what} {ours}, but {where} has {theirs}.",
            )
        ours, theirs = ({**x.all_units, "time": x.time_units} for x in (self.schema, schema))
        for name in ours.keys() & theirs.keys():
            require(
                conversion(theirs[name], ours[name]) == SAME
                or (schema.projection and name in schema.coordinates),
                f"The model was trained with {name} in '{ours[name]}', but {where} has it in "
                f"'{theirs[name]}'. Prepare a store with data.units.{name}='{ours[name]}'.",
            )

    def loader(self) -> Loader:
        """Builds inputs for the model, on its device."""
        return Loader.of(self.model, self.scaling)

    @classmethod
    def load(cls, url: str, terms: Collection[str] = ()) -> Self:
        """Read a model file, or the one in a run folder. The model comes in `eval()` mode.

        A file cannot make us import anything: the caller must name its own classes in `terms`.
        """
        if not url.endswith(".safetensors") and files.exists(f"{url.rstrip('/')}/{FILE_NAME}"):
            url = f"{url.rstrip('/')}/{FILE_NAME}"
        try:
            tensors = safetensors.torch.load(files.read(url))
            header = _upgrade(json.loads(tensors["header"].numpy().tobytes()), url)
            _check_terms(url, header["model"]["terms"] or [], terms)
            return cls._from(header, tensors)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            raise UserError(
                f"There is no model at {url}. Name a finished run's folder or its {FILE_NAME}."
            ) from None
        except (SafetensorError, KeyError, ValueError, TypeError, RuntimeError) as error:
            raise UserError(f"{url} is damaged, or is not a fen_dist model ({error}).") from None

    @classmethod
    def _from(cls, header: dict[str, Any], tensors: dict[str, torch.Tensor]) -> Self:
        scaling, schema = from_tree(Scaling, header["scaling"]), from_tree(Schema, header["schema"])
        settings, solver = ModelSettings(**header["model"]), SolverSettings(**header["solver"])
        with torch.random.fork_rng(devices=[]):  # Loading leaves the caller's random state alone.
            model = build_model(scaling.shape, settings, solver)
            errors = _under("uncertainty/", tensors)
            uncertainty = Uncertainty.from_tensors(errors, model.settings) if errors else None
        model.load_state_dict(_under("weights/", tensors))
        return cls(
            model=model.eval(),
            scaling=scaling,
            schema=schema,
            mesh=schema.mesh(*(tensors[f"mesh/{key}"].numpy() for key in _MESH_KEYS)),
            static=tensors["static"].numpy(),
            horizon=header["horizon"],
            trained_on=[from_tree(TrainedSpan, span) for span in header["trained_on"]],
            uncertainty=uncertainty,
        )


def _under(prefix: str, tensors: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): x for name, x in tensors.items() if name.startswith(prefix)}


def _upgrade(header: dict[str, Any], url: str) -> dict[str, Any]:
    """Return the header of any earlier release in today's format."""
    require_known_format(header["format"], FORMAT, url)
    return {
        "trained_on": [],
        **header,
        "model": upgrade_section(ModelSettings, header["model"], _SAVED),
        "solver": upgrade_section(SolverSettings, header["solver"], _SAVED),
        "schema": upgrade_schema(header["schema"]),
    }


def _check_terms(url: str, needed: list[str], named: Collection[str]) -> None:
    foreign = [term for term in needed if "." in term]
    require(
        set(foreign) <= set(named),
        f"{url} needs code from outside fen_dist: {', '.join(foreign)}. If you trust it, name it: "
        f"'model.terms=[{','.join(needed)}]' on the command line, or terms={foreign} in "
        "fen_dist.load.",
    )
