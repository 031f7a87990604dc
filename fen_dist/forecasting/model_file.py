"""`model.safetensors`: a trained model with all that a forecast needs, and no pickle."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import safetensors.torch
import torch

from data_prep import files
from data_prep.errors import UserError, require
from data_prep.records import Mesh, Schema
from fen_dist.models.base import Model
from fen_dist.models.registry import build_model
from fen_dist.models.settings import ModelSettings
from fen_dist.scaling import Scaling
from fen_dist.solver.settings import SolverSettings
from fen_dist.windows.loader import Loader

FORMAT_VERSION = 1
FILE_NAME = "model.safetensors"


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

    def save(self, url: str) -> None:
        header = {
            "format": FORMAT_VERSION,
            "model": asdict(self.model.settings),
            "solver": asdict(self.model.solver),
            "scaling": self.scaling.to_json(),
            "schema": self.schema.to_json(),
            "horizon": self.horizon,
        }
        arrays = {f"mesh/{k}": x for k, x in vars(self.mesh).items() if x is not None}
        arrays |= {
            "static": self.static,
            "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        }
        tensors = {name: torch.tensor(np.ascontiguousarray(x)) for name, x in arrays.items()}
        tensors |= {f"weights/{k}": x.contiguous() for k, x in self.model.state_dict().items()}
        files.write(url, safetensors.torch.save(tensors))

    def check_fits(self, schema: Schema, where: str) -> None:
        """Refuse data whose numbers mean something else than those that the model learned from."""
        for what in ("variables", "units", "static", "forcing", "calendar", "projection"):
            ours, theirs = getattr(self.schema, what), getattr(schema, what)
            require(
                ours == theirs,
                f"The model was trained with the {what} {ours}, but {where} has {theirs}.",
            )

    def loader(self, context: int | None = None) -> Loader:
        """Builds inputs for the model, on its device."""
        return Loader(
            self.scaling,
            context or self.model.context,
            prescribed=self.model.settings.prescribed,
            device=next(self.model.parameters()).device,
        )

    @classmethod
    def load(cls, url: str, terms: Collection[str] = ()) -> SavedModel:
        """Read a model file, or the one in a run folder. The model comes in `eval()` mode.

        A file cannot make us import anything: the caller must name its own classes in `terms`.
        """
        if not url.endswith(".safetensors") and files.exists(f"{url.rstrip('/')}/{FILE_NAME}"):
            url = f"{url.rstrip('/')}/{FILE_NAME}"
        try:
            tensors = safetensors.torch.load(files.read(url))
            header = json.loads(tensors["header"].numpy().tobytes())
            require(
                header["format"] <= FORMAT_VERSION,
                f"{url} was written by a newer fen_dist (format {header['format']}). Upgrade it.",
            )
            _check_terms(url, header["model"]["terms"] or [], terms)
            return cls._from(header, tensors)
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            raise UserError(
                f"There is no model at {url}. Name a finished run's folder or its {FILE_NAME}."
            ) from None
        except (
            safetensors.SafetensorError,
            KeyError,
            ValueError,
            TypeError,
            RuntimeError,
        ) as error:
            raise UserError(f"{url} is damaged, or is not a fen_dist model ({error}).") from None

    @classmethod
    def _from(cls, header: dict[str, Any], tensors: dict[str, torch.Tensor]) -> SavedModel:
        def group(prefix: str) -> dict[str, torch.Tensor]:
            return {k.removeprefix(prefix): x for k, x in tensors.items() if k.startswith(prefix)}

        scaling = Scaling.from_json(header["scaling"])
        settings, solver = ModelSettings(**header["model"]), SolverSettings(**header["solver"])
        with torch.random.fork_rng(devices=[]):  # Loading leaves the caller's random state alone.
            model = build_model(scaling.shape, settings, solver)
        model.load_state_dict(group("weights/"))
        return cls(
            model=model.eval(),
            scaling=scaling,
            schema=Schema.from_json(header["schema"]),
            mesh=Mesh(**{name: x.numpy() for name, x in group("mesh/").items()}),
            static=tensors["static"].numpy(),
            horizon=header["horizon"],
        )


def _check_terms(url: str, needed: list[str], named: Collection[str]) -> None:
    foreign = [term for term in needed if "." in term]
    require(
        set(foreign) <= set(named),
        f"{url} needs code from outside fen_dist: {', '.join(foreign)}. If you trust it, name it: "
        f"'model.terms=[{','.join(needed)}]' on the command line, or terms={foreign} in "
        "fen_dist.load.",
    )
