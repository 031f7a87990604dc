"""Exodus II, through the NetCDF library. VTK's reader would round the coordinates to float32."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

import netCDF4
import numpy as np

from data_prep.io.errors import listing, require
from data_prep.readers import splitting
from data_prep.readers.meshes.frame import MeshFrame

# By the first letters of an element type: its dimension, and its corners, which come first.
_ELEMENTS = {
    "BAR": (1, 2), "BEA": (1, 2), "EDG": (1, 2), "TRU": (1, 2), "TRI": (2, 3), "QUA": (2, 4),
    "SHE": (2, 4), "TET": (3, 4), "PYR": (3, 5), "WED": (3, 6), "HEX": (3, 8),
}  # fmt: skip


def times(path: str) -> np.ndarray | None:
    with netCDF4.Dataset(path) as file:
        return np.asarray(file["time_whole"][:], np.float64)


def frames(path: str, numbers: Iterable[int]) -> Iterator[MeshFrame]:
    with netCDF4.Dataset(path) as file:
        file.set_auto_chartostring(False)
        file.set_always_mask(False)
        variables = file.variables
        axes = [variables[f"coord{x}"][:] for x in "xyz" if f"coord{x}" in variables]
        points = np.column_stack(axes or list(variables["coord"][:]))
        kinds = {
            n[7:]: x.elem_type.upper()
            for n, x in variables.items()
            if re.fullmatch(r"connect\d+", n)
        }
        unknown = [kind for kind in kinds.values() if kind[:3] not in _ELEMENTS]
        require(
            not unknown, f"{path} has {listing(set(unknown))} elements, which are not supported."
        )
        dim = max((_ELEMENTS[kind[:3]][0] for kind in kinds.values()), default=0)
        blocks = {
            block: variables[f"connect{block}"][:, : _ELEMENTS[kind[:3]][1]] - 1
            for block, kind in kinds.items()
            if _ELEMENTS[kind[:3]][0] == dim
        }

        def names(kind: str) -> list[tuple[int, str]]:
            rows = variables[f"name_{kind}_var"][:] if f"name_{kind}_var" in variables else ()
            texts = (
                np.ma.filled(row, b"").tobytes().partition(b"\0")[0].decode().strip()
                for row in rows
            )
            return list(enumerate(texts, start=1))

        def read(name: str, frame: int, count: int) -> np.ndarray:
            """A block need not have every variable."""
            return (
                np.ma.filled(variables[name][frame], np.nan)
                if name in variables
                else np.full(count, np.nan)
            )

        for frame in numbers:
            on_nodes = {
                name: variables["vals_nod_var"][frame, n - 1]
                if "vals_nod_var" in variables
                else read(f"vals_nod_var{n}", frame, len(points))
                for n, name in names("nod")
            }
            on_cells = {
                name: np.concatenate(
                    [read(f"vals_elem_var{n}eb{b}", frame, len(x)) for b, x in blocks.items()]
                )
                for n, name in names("elem")
            }
            overall = {name: variables["vals_glo_var"][frame, n - 1] for n, name in names("glo")}
            split = partial(splitting.split, blocks=list(blocks.values()))
            yield MeshFrame(
                points, dim, split, sum(map(len, blocks.values())), on_nodes, on_cells, overall
            )
