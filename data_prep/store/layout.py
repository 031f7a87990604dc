"""Which group holds which frames.

A trajectory has groups of its own, named by its number, or lies in bundles: groups in which many
trajectories on the same nodes follow one another along time.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from data_prep.store.manifest import TrajectoryEntry

MOST_UNBUNDLED = 32
"""Up to this many trajectories, each has its own groups."""


@dataclass(frozen=True)
class Segment:
    """Consecutive frames of a trajectory, within one group."""

    trajectory: int
    frames: range
    first: int
    """The place of its first frame in the group."""

    @property
    def rows(self) -> slice:
        return slice(self.first, self.first + len(self.frames))


@dataclass
class Group:
    name: str
    segments: list[Segment] = field(default_factory=list)

    @property
    def is_bundle(self) -> bool:
        return not self.name.isdigit()

    @property
    def length(self) -> int:
        return self.segments[-1].rows.stop if self.segments else 0

    def add(self, trajectory: int, frames: range) -> None:
        self.segments.append(Segment(trajectory, frames, self.length))


@dataclass(kw_only=True)
class LevelGroup(Group):
    """The part of a source group that lies on one mesh."""

    source: str
    nodes_key: str
    members: list[int] = field(default_factory=list)
    """Each segment's number in the source group."""
    origins: list[slice] = field(default_factory=list)
    """Each segment's rows there."""

    @property
    def source_rows(self) -> np.ndarray:
        return np.concatenate([np.arange(rows.start, rows.stop) for rows in self.origins])

    def splits(self, entries: Mapping[int, TrajectoryEntry]) -> np.ndarray:
        """Return each row's split."""
        found = [entries[own.trajectory].splits(own.frames) for own in self.segments]
        return np.concatenate(found).astype(np.int8)


def bundle_name(number: int) -> str:
    return f"bundle-{number}"


def source_groups(entries: Sequence[TrajectoryEntry]) -> dict[str, Group]:
    groups: dict[str, Group] = {}
    for index, entry in enumerate(entries):
        parts = [(bundle_name(number), count) for number, count in entry.bundles]
        first = 0
        for name, count in parts or [(str(index), entry.frames)]:
            groups.setdefault(name, Group(name)).add(index, range(first, first + count))
            first += count
    return groups


def level_groups(entries: Sequence[TrajectoryEntry]) -> list[LevelGroup]:
    """On one grid, trajectories may still differ in their land or their fixed nodes."""
    groups: dict[tuple[str, str], LevelGroup] = {}
    meshes = Counter[str]()
    for name, source in source_groups(entries).items():
        for member, segment in enumerate(source.segments):
            key = entries[segment.trajectory].nodes_key
            if (name, key) not in groups:
                own = f"{name}-{meshes[name]}" if meshes[name] else name
                groups[name, key] = LevelGroup(own, source=name, nodes_key=key)
                meshes[name] += 1
            groups[name, key].add(segment.trajectory, segment.frames)
            groups[name, key].members.append(member)
            groups[name, key].origins.append(segment.rows)
    return list(groups.values())


def by_trajectory(groups: Sequence[Group]) -> dict[int, list[tuple[str, int, Segment]]]:
    """Return each trajectory's segments in order, with their group and their number in it."""
    found: dict[int, list[tuple[str, int, Segment]]] = {}
    for group in groups:
        for member, segment in enumerate(group.segments):
            found.setdefault(segment.trajectory, []).append((group.name, member, segment))
    return {k: sorted(own, key=lambda x: x[2].frames.start) for k, own in found.items()}
