"""The names by which UGRID describes a mesh."""

from collections.abc import Sequence
from typing import Any


def cell_dimension(dim: int) -> str:
    return ("edge", "face", "volume")[dim - 1]


def connectivity(dim: int) -> str:
    return f"{cell_dimension(dim)}_node_connectivity"


def cells_attributes(dim: int) -> dict[str, Any]:
    return {"cf_role": connectivity(dim), "start_index": 0}


def topology_attributes(coordinates: Sequence[str], cells: str) -> dict[str, Any]:
    """Return the attributes of a UGRID mesh topology variable."""
    return {
        "cf_role": "mesh_topology",
        "topology_dimension": len(coordinates),
        "node_coordinates": " ".join(coordinates),
        connectivity(len(coordinates)): cells,
    }
