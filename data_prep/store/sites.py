"""A site: the source's nodes, which of them hold data, and which are fixed."""

from dataclasses import dataclass

import numpy as np

from data_prep import fixed as rules
from data_prep.digest import digest
from data_prep.domain import Axis, Domain
from data_prep.records import Schema
from data_prep.store import arrays


@dataclass(frozen=True, eq=False)
class Site:
    domain: Domain
    usable: np.ndarray
    """(node,) bool; False on land."""
    fixed: np.ndarray
    """(node, feature) bool."""

    @classmethod
    def of(cls, domain: Domain, seen: np.ndarray, fixed: np.ndarray, schema: Schema) -> "Site":
        """`seen` tells the nodes that ever have a value, `fixed` those that rules fix."""
        usable = np.isfinite(domain.coordinates).all(axis=1)
        if domain.kind == "grid":
            usable &= seen
        on_boundary = rules.on_boundary(schema)
        if on_boundary.any():
            fixed = fixed | (rules.source_boundary(domain, usable)[:, None] & on_boundary)
        return cls(domain, usable, fixed)

    @property
    def key(self) -> str:
        return digest(self.domain.key, self.usable, self.fixed)

    def write(self, store: str) -> None:
        path, domain = f"sites/{self.key}", self.domain
        for index, axis in enumerate(domain.axes):
            dims = tuple(f"along_{domain.dims.index(dim)}" for dim in axis.dims)
            arrays.write(store, f"{path}/axis_{index}", axis.values, dims)
        if domain.cells is not None:
            arrays.write(store, f"{path}/cells", domain.cells, ("cell", "vertex"))
        arrays.write(store, f"{path}/usable", self.usable, ("node",))
        arrays.write(store, f"{path}/fixed", self.fixed, ("node", "feature"))
        axes = [{"name": a.name, "dims": a.dims, "units": a.units} for a in domain.axes]
        plain = {key: getattr(domain, key) for key in ("kind", "dims", "geographic", "labels")}
        arrays.write_group(store, path, {**plain, "axes": axes})

    @classmethod
    def read(cls, store: str, key: str) -> "Site":
        path = f"sites/{key}"
        saved = arrays.read_json(store, path)["attributes"]
        axes = tuple(
            Axis(a["name"], tuple(a["dims"]), arrays.read(store, f"{path}/axis_{i}"), a["units"])
            for i, a in enumerate(saved["axes"])
        )
        cells = arrays.read(store, f"{path}/cells") if saved["kind"] == "mesh" else None
        labels = saved["labels"] and tuple(saved["labels"])
        domain = Domain(
            saved["kind"], tuple(saved["dims"]), axes, saved["geographic"], cells, labels
        )
        return cls(domain, *(arrays.read(store, f"{path}/{name}") for name in ("usable", "fixed")))
