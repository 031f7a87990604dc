"""The stations that a mesh leaves out, so that a model can be scored where it never trained."""

import numpy as np

from data_prep.io.errors import listing, require
from data_prep.records.domain import SourceNodes
from data_prep.records.mesh import NodeChoice


def held_out(source: SourceNodes, choice: NodeChoice) -> np.ndarray:
    """Return (node,): true at those stations."""
    domain, wanted, result = source.domain, choice.hold_out, np.zeros_like(source.usable)
    if not wanted:
        return result
    require(
        domain.kind == "stations",
        f"data.hold_out leaves out stations, but this data is a {domain.kind}. With fewer "
        "data.nodes, the points between the nodes are scored as source_mae.",
    )
    if isinstance(wanted, float):
        usable = np.random.default_rng(choice.seed).permutation(np.flatnonzero(source.usable))
        result[usable[: max(1, round(wanted * len(usable)))]] = True
        return result
    unknown = [name for name in wanted if name.lower() not in domain.by_label]
    require(
        not unknown,
        f"data.hold_out names {listing(unknown)}, but the stations are "
        f"{listing(list(domain.labels)) if domain.labels else 'unnamed: give a share'}.",
    )
    result[[domain.by_label[name.lower()] for name in wanted]] = True
    return result
