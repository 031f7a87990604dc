"""Write fen_dist/reporting/outlines.npz: the coastlines and borders that reports draw.

    python tools/outlines.py countries-10m.json

The input is Natural Earth's countries at 1:10 million (version 4.1.0, public domain), as the
TopoJSON of the package world-atlas 2.0.
"""

import json
import sys
from collections import Counter
from pathlib import Path

import numpy as np


def arcs_in(nested):
    """Yield the arcs' numbers. TopoJSON marks a reversed arc by the ones' complement."""
    for entry in nested:
        yield from arcs_in(entry) if isinstance(entry, list) else [max(entry, ~entry)]


def main(path):
    topology = json.loads(Path(path).read_text("utf-8"))
    countries = topology["objects"]["countries"]["geometries"]
    uses = Counter(arc for country in countries for arc in arcs_in(country.get("arcs", [])))
    lines = [np.cumsum(topology["arcs"][arc], axis=0) for arc in uses]
    np.savez_compressed(
        Path(__file__).parents[1] / "fen_dist" / "reporting" / "outlines.npz",
        steps=np.diff(np.concatenate(lines), axis=0, prepend=0).T.astype(np.int32, order="C"),
        lengths=np.array([len(line) for line in lines], np.int32),
        is_border=np.array([count > 1 for count in uses.values()]),
        **topology["transform"],
    )


if __name__ == "__main__":
    main(sys.argv[1])
