"""Give new frames their groups in a store, and new trajectories their entries in its manifest."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from data_prep.assemble.splits import Cuts
from data_prep.assemble.trajectories import SourceTrajectory
from data_prep.convert.moments import Moments
from data_prep.convert.source_values import Written
from data_prep.meshing.source_mesh import source_nodes
from data_prep.readers.piece import files_kept_open
from data_prep.records import SourceNodes
from data_prep.store import layout
from data_prep.store.manifest import TrajectoryEntry
from data_prep.store.writing import write_source_nodes, write_static


def planned_entries(
    before: Sequence[TrajectoryEntry],
    trajectories: Sequence[SourceTrajectory],
    cuts: dict[str, Cuts],
) -> list[TrajectoryEntry]:
    """Return an entry for each of `trajectories`, which begin with those `before`.

    A new one's source nodes are still unknown. The first trajectory always has its own groups.
    """
    first_free = 1 + max((number for own in before for number, _ in own.bundles), default=-1)
    bundling = first_free > 0 if before else len(trajectories) > layout.MOST_UNBUNDLED
    sharing = Counter(own.domain.key for own in trajectories[max(len(before), 1) :])
    numbers: dict[str, int] = {}
    entries = []
    for index, own in enumerate(trajectories):
        is_new = index >= len(before)
        entry = TrajectoryEntry(own.name, "", (0, 0, 0), 0) if is_new else before[index]
        joins = is_new and bundling and index > 0 and sharing[own.domain.key] > 1
        if (count := len(own.times) - entry.frames) and (entry.bundles or joins):
            number = numbers.setdefault(own.domain.key, first_free + len(numbers))
            entry = replace(entry, bundles=(*entry.bundles, (number, count)))
        entries.append(replace(entry, cuts=cuts[own.name]))
    return entries


@dataclass
class EntryWriter:
    """Completes planned `entries` as their values are written."""

    store: str
    entries: list[TrajectoryEntry]
    nodes: dict[str, SourceNodes] = field(default_factory=dict)
    """Those that the store holds, by their key."""

    def begin(self, written: Written) -> list[Moments]:
        """Write a new group's static inputs and source nodes; return the former's moments."""
        job, statics, moments = written.job, [], []
        members = zip(job.trajectories, job.group.segments, written.seen, strict=True)
        with files_kept_open():
            for own, segment, bits in members:
                (static, fixed), entry = own.read_static(), self.entries[segment.trajectory]
                if not entry.nodes_key:
                    seen = np.unpackbits(bits, count=own.domain.size).astype(bool)
                    nodes = source_nodes(own.domain, seen, fixed, own.schema)
                    if self.nodes.setdefault(nodes.key, nodes) is nodes:
                        write_source_nodes(self.store, nodes)
                    entry = replace(entry, nodes_key=nodes.key, usable=int(nodes.usable.sum()))
                    self.entries[segment.trajectory] = entry
                statics.append(static)
                moments.append(Moments.of(static[self.nodes[entry.nodes_key].usable].T[None]))
        if job.trajectories[0].schema.static:
            path = f"source/{job.group.name}"
            write_static(self.store, path, np.stack(statics), bundle=job.group.is_bundle)
        return moments
