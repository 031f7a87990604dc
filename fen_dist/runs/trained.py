"""A finished run's model and data, for the commands that use them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from data_prep.errors import UserError, require
from data_prep.records import Level
from data_prep.settings import SPELLING_KEYS, DataSettings
from fen_dist.config.checking import check
from fen_dist.config.merge import merge
from fen_dist.config.settings import Settings
from fen_dist.runs.folder import RunFolder
from fen_dist.runs.locations import MESH_KEYS, absolute, located_settings

if TYPE_CHECKING:
    from fen_dist.forecasting.model_file import SavedModel


@dataclass(frozen=True)
class Request:
    """The arguments of `evaluate` or `forecast`."""

    settings: Settings
    given: dict[str, Any]
    """The settings that the arguments themselves name, by section."""
    arguments: Sequence[str]

    @classmethod
    def of(cls, arguments: Sequence[str]) -> Request:
        given = merge(arguments)
        return cls(check(given), given, arguments)

    def folder(self) -> RunFolder:
        """`run.dir`, or else the folder that `train` chooses for the same arguments."""
        if self.settings.run.dir:
            return RunFolder(absolute("run.dir", self.settings.run.dir))
        return RunFolder(str(located_settings(self.arguments).run.dir))

    def load(self, url: str) -> SavedModel:
        """Read the model. Only the arguments can name terms, never a file in the run's folder."""
        import torch

        from fen_dist.forecasting.model_file import SavedModel
        from fen_dist.runs.hardware import Hardware, default_threads

        saved = SavedModel.load(url, self.settings.model.terms or ())
        model = saved.model
        for key in self.given.get("model", {}).keys() & {"name", "width", "depth", "context"}:
            wanted, found = getattr(self.settings.model, key), getattr(model.settings, key)
            require(
                wanted in (None, found),
                f"The model in {url} has model.{key}={found}, not {wanted}. Name the run.dir of "
                f"the model that you mean, or leave out model.{key}.",
            )
        solver = self.given.get("solver", {})
        changes = {k: solver[k] for k in ("eval_tolerance", "max_evaluations") if solver.get(k)}
        model.solver = replace(model.solver, **changes)
        torch.set_num_threads(self.settings.train.worker_cpus or default_threads())
        model.to(Hardware.here(self.settings.train.device).device)
        data = self.settings.data
        spelling = {k: getattr(data, k) for k in SPELLING_KEYS if k in self.given.get("data", {})}
        return replace(saved, schema=replace(saved.schema, reading=saved.schema.reading | spelling))

    def data(self, folder: RunFolder) -> DataSettings:
        """The run's data and mesh, unless the arguments name others."""
        from data_prep.store.manifest import find_manifest

        recorded, given = folder.settings(), self.given.get("data", {})
        if recorded is None:
            raise UserError(f"{folder.url} has no config.yaml, so the run's data is not known.")
        if given.get("store"):
            given = {**given, "store": absolute("data.store", given["store"], output=False)}
        base = asdict(recorded.data)
        if not find_manifest(base["store"]) and find_manifest(folder / "data.zarr"):
            base["store"] = folder / "data.zarr"  # The run has moved, with its store inside.
        # A store needs no raw files, and those may have moved or grown since the run.
        if "source" not in given and find_manifest(given.get("store") or base["store"]):
            base = {k: v for k, v in base.items() if k == "store" or f"data.{k}" in MESH_KEYS}
        return check({"data": base | given}).data

    def level(self, data: DataSettings, saved: SavedModel, nodes: float | None = None) -> Level:
        """Open the level, adding it to the store if it is new."""
        from data_prep import pipeline

        data = replace(data, nodes=nodes or data.nodes)
        level = pipeline.prepare(data, self.settings.dask, min_frames=0)
        saved.check_fits(level.schema, level.store)
        return level
