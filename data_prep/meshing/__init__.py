"""Choose nodes, join them into simplices, trim those to the domain, and locate points in them."""

from data_prep.meshing.interpolation import Interpolation
from data_prep.meshing.source_mesh import mesh_source, source_nodes
from data_prep.meshing.triangulation import triangulate

__all__ = ["Interpolation", "mesh_source", "source_nodes", "triangulate"]
