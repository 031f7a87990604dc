"""Masks that hold for all frames: an ocean model's own, and those that `data.keep` names."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from data_prep.assemble import alignment
from data_prep.assemble.fields import all_fields, expand
from data_prep.io.errors import listing, reading, require
from data_prep.readers.piece import Piece
from data_prep.records import Domain
from data_prep.settings import DataSettings

log = logging.getLogger(__name__)


def find_masks(
    pieces: list[Piece], data: DataSettings, *, strict: bool
) -> dict[str, Sequence[Any]]:
    """Return the values to keep of each mask. If `strict`, all of `data.keep` must be found."""
    fields = all_fields(pieces)
    masks: dict[str, Sequence[Any]] = {
        name: x.sea for name, x in fields.items() if x.sea and data.land
    }
    if masks and strict:
        log.info("Taking the land from %s; see data.land", listing(masks))
    applied = {flag for piece in pieces for flag in piece.flags}
    for name in data.keep.keys() - applied:
        if strict or name in fields:
            expand(fields, [name], f"data.keep.{name}")
            require(fields[name].problem is None, str(fields[name].problem))
            changes = any(p.fields[name].timed and p.frames > 1 for p in pieces if name in p.fields)
            require(not changes, f"data.keep.{name}: a flag with time must be in its field's file.")
            masks[name] = data.keep[name]
    return masks


def read_masks(
    pieces: list[Piece], masks: dict[str, Sequence[Any]], nodes: Domain
) -> np.ndarray | None:
    """Return which of the nodes all the masks allow, or None if the files hold no mask."""
    allowed = None
    for name, kept in masks.items():
        holders = {piece.domain.key: piece for piece in pieces if name in piece.fields}
        for piece in holders.values():
            with reading(piece.path):
                (values,) = piece.load([name], np.zeros(1, np.int64))
            barred = (
                alignment.place(piece.domain, nodes)(1.0 - np.isin(np.round(values[0], 3), kept))
                > 0
            )
            allowed = ~barred if allowed is None else allowed & ~barred
    return allowed
