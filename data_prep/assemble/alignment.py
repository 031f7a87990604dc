"""Make one set of nodes of the files' own, and find each file's nodes in it."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from data_prep.assemble import partitions
from data_prep.io.errors import UserError, require
from data_prep.readers.splitting import average_to_nodes
from data_prep.records import Domain, regions, simplices, sphere

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class NodeMap:
    """Takes values from one set of nodes to another."""

    size: int
    targets: np.ndarray | None = None
    """For each node its target, or -1 for none. None if the two sets are the same."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Map the last axis; nodes with one target are averaged, and other targets are NaN."""
        if self.targets is None or values.shape[-1] != len(self.targets):
            return np.broadcast_to(values, (*values.shape[:-1], self.size))
        nodes = np.flatnonzero(self.targets >= 0)
        if np.bincount(self.targets[nodes]).max(initial=0) > 1:
            entries = np.ones(len(nodes)), (self.targets[nodes], nodes)
            weights = sparse.csr_array(entries, shape=(self.size, len(self.targets)))
            averaged = average_to_nodes(weights, values.reshape(-1, values.shape[-1]).T)
            return averaged.T.reshape(*values.shape[:-1], self.size)
        result = np.full((*values.shape[:-1], self.size), np.nan, np.result_type(values, "f4"))
        result[..., self.targets[nodes]] = values[..., nodes]
        return result

    def narrowed(self) -> tuple[np.ndarray | slice, "NodeMap"]:
        """Return the targets that get a value, and the placement onto those alone."""
        if self.targets is None:
            return slice(None), self
        reached = np.unique(self.targets[self.targets >= 0])
        among = np.where(self.targets >= 0, np.searchsorted(reached, self.targets), -1)
        return reached, NodeMap(len(reached), among)


def are_alike(first: Domain, second: Domain) -> bool:
    """Whether two domains can be one: stations always can; other nodes must agree."""
    if len(first.axes) != len(second.axes) or first.kind != second.kind:
        return False
    if first.kind == "stations" or first.key == second.key:
        return True
    if first.size != second.size:
        return False
    targets = place(first, second).targets
    return targets is None or bool((targets >= 0).all())


def unite(domains: dict[Domain, str]) -> Domain:
    """Return the nodes of a trajectory, from its files' domains and a file's name for each."""
    (first, first_path), *others = domains.items()
    if partitions.are_partitions(list(domains)):
        return partitions.join(list({domain.key: domain for domain in domains}.values()))
    for domain, path in others:
        require(
            are_alike(domain, first),
            f"{path} ({domain.size:,} nodes) is on other nodes than {first_path} "
            f"({first.size:,}). Choose files on one grid with data.source or data.variables or, "
            "if they are separate runs, set data.trajectories=files or folders. Nodes that move "
            "are not supported.",
        )
    if first.kind != "stations" or not others:
        return first
    points = np.concatenate([domain.coordinates for domain in domains])
    if any(domain.labels is None for domain in domains):
        points = points[np.isfinite(points).all(axis=1)]
        close = KDTree(points).query_pairs(2e-7 * np.abs(points).max(), output_type="ndarray")
        return first.with_points(np.delete(points, close[:, 1], axis=0), None, None)
    labels = np.array([label for domain in domains for label in domain.labels or ()])
    _, kept, same = np.unique(np.char.lower(labels), return_index=True, return_inverse=True)
    extent = np.nanmax(np.nanmax(points, axis=0) - np.nanmin(points, axis=0))
    if (apart := np.abs(points - points[kept][same]).max(axis=1) > 0.01 * extent).any():
        moved = apart.argmax()
        raise UserError(
            f"The files put the station '{labels[moved]}' at both {points[moved].tolist()} and "
            f"{points[kept[same[moved]]].tolist()}. Give each place its own name."
        )
    return first.with_points(points[kept], None, tuple(labels[kept].tolist()))


def clean(domain: Domain, region: Any) -> Domain:
    """Crop stations or a mesh; merge repeated points; drop flat cells and nodes in no cell."""
    if domain.kind == "grid":
        return domain
    points = domain.coordinates
    known = np.isfinite(points).all(axis=1)
    _, first, same = np.unique(points + 0.0, axis=0, return_index=True, return_inverse=True)
    first = first[same.ravel()]
    wanted = known if region is None else known & regions.inside(domain, region, "data.region")
    kept = wanted & (first == np.arange(len(points)))
    _warn_of((~known).sum(), "Left out %d points without coordinates")
    _warn_of((wanted & ~kept).sum(), "Merged %d repeated points, averaging their values")
    cells = None
    if domain.cells is not None:
        cells = first[domain.cells]
        cells = cells[kept[cells].all(axis=1)]
        measured = sphere.from_degrees(points) if domain.geographic else points
        solid = simplices.has_volume(measured, cells)
        _warn_of((~solid).sum(), "Left out %d cells without volume")
        used, cells = np.unique(cells[solid], return_inverse=True)
        _warn_of(kept.sum() - len(used), "Left out %d nodes that are in no cell")
        kept, cells = np.isin(np.arange(len(points)), used), cells.reshape(-1, points.shape[1] + 1)
    require(
        kept.any(),
        f"No {'station' if cells is None else 'cell'} is left"
        + (f" inside data.region={region}." if region else ": none has coordinates and volume."),
    )
    labels = domain.labels and tuple(np.array(domain.labels)[kept].tolist())
    return domain.with_points(points[kept], cells, labels)


def place(domain: Domain, target: Domain) -> NodeMap:
    """Match nodes by their names, or else by coordinates that agree to rounding."""
    if domain.key == target.key:
        return NodeMap(target.size)
    labelled = domain.labels and target.labels
    targets = np.array([target.by_label.get(label.lower(), -1) for label in domain.labels or ()])
    if not labelled:
        targets = _by_coordinates(domain, target)
    elif (targets < 0).any():
        targets = np.where(targets >= 0, targets, _by_coordinates(domain, target))
    same = len(targets) == target.size and np.array_equal(targets, np.arange(target.size))
    return NodeMap(target.size, None if same else targets)


def _by_coordinates(domain: Domain, target: Domain) -> np.ndarray:
    ours, theirs = domain.coordinates, target.coordinates
    rounding = 1e-6 * np.nanmax(np.abs(theirs))
    if domain.geographic:
        ours[:, 0] += 360 * np.round((np.nanmedian(theirs[:, 0]) - ours[:, 0]) / 360)
        theirs[:, 0] += 360 * np.round((np.nanmedian(theirs[:, 0]) - theirs[:, 0]) / 360)
    if np.array_equal(ours, theirs, equal_nan=True):
        return np.arange(target.size)
    targets = np.full(domain.size, -1)
    known, there = (np.flatnonzero(np.isfinite(points).all(axis=1)) for points in (ours, theirs))
    tree = KDTree(theirs[there])
    distance, nearest = tree.query(ours[known])
    spacing = tree.query(theirs[there][nearest], [2])[0][:, 0]
    near = distance <= np.minimum(rounding, 0.1 * spacing)
    targets[known[near]] = there[nearest[near]]
    return targets


def _warn_of(count: int, message: str) -> None:
    if count:
        log.warning(message, count)
