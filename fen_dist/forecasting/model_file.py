"""`model.safetensors`: a trained model with all that a forecast needs, and no pickle."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass

import numpy as np
import safetensors.torch
import torch

from data_prep.errors import UserError, require
from data_prep.records import Mesh, Schema
from fen_dist import files
from fen_dist.models.base import Model
from fen_dist.models.registry import build_model
from fen_dist.models.settings import ModelSettings
from fen_dist.scaling import Scaling
from fen_dist.solver.settings import SolverSettings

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

    @classmethod
    def load(cls, url: str) -> SavedModel:
        """Read a model file, or the one in a run folder. The model comes in `eval()` mode."""
        if not url.endswith(".safetensors") and files.exists(f"{url.rstrip('/')}/{FILE_NAME}"):
            url = f"{url.rstrip('/')}/{FILE_NAME}"
        try:
            tensors = safetensors.torch.load(files.read(url))
            header = json.loads(tensors["header"].numpy().tobytes())
        except (FileNotFoundError, IsADirectoryError):
            raise UserError(
                f"There is no model at {url}. Name a finished run's folder or its {FILE_NAME}."
            ) from None
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise UserError(f"{url} is damaged, or is not a fen_dist model ({error}).") from None
        require(
            header["format"] <= FORMAT_VERSION,
            f"{url} was written by a newer fen_dist (format {header['format']}). Upgrade it.",
        )

        def group(prefix: str) -> dict[str, torch.Tensor]:
            return {k.removeprefix(prefix): x for k, x in tensors.items() if k.startswith(prefix)}

        scaling = Scaling.from_json(header["scaling"])
        settings, solver = ModelSettings(**header["model"]), SolverSettings(**header["solver"])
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
