"""Velocities that a model saves in files of their own, half a cell from the other fields."""

import re
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from data_prep.readers.piece import ALONG_GRID, Piece, ReadValues
from data_prep.readers.splitting import between
from data_prep.records import Domain


def to_cell_centres(pieces: list[Piece]) -> list[Piece]:
    """Move the pieces of a C grid's faces to its centres, if one of the grids is those centres."""
    grids = {piece.domain.key: piece.domain for piece in pieces if piece.domain.kind == "grid"}
    for centres in grids.values() if 1 < len(grids) <= 4 else ():
        shifts = {key: _shift(centres, grid) for key, grid in grids.items() if grid is not centres}
        faces = {key: shift for key, shift in shifts.items() if shift}
        # Of two grids, either could be the centres: they are those of the scalars.
        vectors = all(_is_component(p) for p in pieces if p.domain.key in faces)
        if len(faces) == len(shifts) and (len(faces) > 1 or vectors):
            return [
                _moved(p, centres, *faces[p.domain.key]) if p.domain.key in faces else p
                for p in pieces
            ]
    return pieces


def _shift(centres: Domain, other: Domain) -> tuple[int, int] | None:
    """Return the axis along which `other` lies between the centres, and on which side."""
    if centres.shape != other.shape:
        return None
    ours, theirs = (x.coordinates.reshape(*x.shape, -1) for x in (centres, other))
    for axis, side in product(range(len(centres.shape)), (1, -1)):
        here, there = (np.moveaxis(x, axis, 0)[::side] for x in (ours, theirs))
        step = np.diff(here, axis=0)
        miss = np.linalg.norm(there[:-1] - here[:-1] - step / 2, axis=-1)
        if len(step) and np.median(miss - 0.1 * np.linalg.norm(step, axis=-1)) < 0:
            return axis, side
    return None


def _is_component(piece: Piece) -> bool:
    usual = [(name, field) for name, field in piece.fields.items() if field.default]
    texts = (f"{name} {' '.join(field.attributes.values())}" for name, field in usual)
    return any(re.search(r"(?i)^[uv]|velocity|current|stress", text) for text in texts)


def _moved(piece: Piece, centres: Domain, axis: int, side: int) -> Piece:
    fields = {
        name: replace(
            field,
            sea=(),
            attributes={**field.attributes, "comment": ALONG_GRID}
            if centres.is_turned
            else field.attributes,
        )
        for name, field in piece.fields.items()
    }
    load = partial(_load, piece.load, centres.shape, axis, side)
    return replace(piece, domain=centres, fields=fields, load=load)


def _load(
    load: ReadValues,
    shape: tuple[int, ...],
    axis: int,
    side: int,
    names: list[str],
    frames: np.ndarray,
) -> list[np.ndarray]:
    positions = np.arange(shape[axis]) - side / 2
    return [
        between(x.reshape(len(x), *shape), axis + 1, positions).reshape(x.shape)
        if x.shape[1] > 1
        else x
        for x in load(names, frames)
    ]
