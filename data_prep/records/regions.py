"""Boxes in a source's own coordinates, for `data.region` and `data.fixed`."""

from dataclasses import replace
from typing import Any

import numpy as np

from data_prep.io.errors import UserError, require
from data_prep.records.domain import Domain

_USUAL = {"x": 0, "lon": 0, "longitude": 0, "y": 1, "lat": 1, "latitude": 1, "z": 2}


def axis_named(domain: Domain, name: str) -> int | None:
    index = domain.names.index(name) if name in domain.names else _USUAL.get(name.lower())
    return index if index is not None and index < len(domain.axes) else None


def inside(domain: Domain, box: Any, key: str) -> np.ndarray:
    """Return which nodes lie in the box, in the domain's shape."""
    result = np.ones(domain.shape, dtype=bool)
    for index, (low, high) in _bounds(domain, box, key).items():
        axis = domain.axes[index]
        # A bound typed as 0.1 must take in a coordinate that was saved as float32.
        precision = 2e-7 if axis.values.dtype == np.float32 else 1e-12
        slack = precision * float(np.nanmax(np.abs(axis.values)))
        offset, width = axis.values.astype(np.float64) - low + slack, high - low
        if domain.geographic and index == 0:
            offset, width = offset % 360, width % 360 if width < 0 else width
        require(width >= 0, f"{key} gives {axis.name} from {low:g} down to {high:g}. Swap them.")
        result &= domain.spread(axis, (offset >= 0) & (offset <= width + 2 * slack))
    extent = ", ".join(
        f"{axis.name} {np.nanmin(axis.values):g} to {np.nanmax(axis.values):g}"
        for axis in domain.axes
    )
    require(
        result.any() or domain.kind == "stations",
        f"{key}={box} holds no node. The data covers {extent}.",
    )
    return result


def wanted_nodes(domain: Domain, region: Any) -> np.ndarray:
    """A cropped curvilinear grid keeps whole rows and columns, which reach out of the region."""
    if region is None or domain.kind != "grid":
        return np.ones(domain.size, dtype=bool)
    return inside(domain, region, "data.region").ravel()


def crop_grid(domain: Domain, region: Any) -> tuple[Domain, dict[str, np.ndarray]]:
    """Return the rows and columns of a grid that meet the region, and their indices."""
    window = {dim: np.arange(size) for dim, size in zip(domain.dims, domain.shape, strict=True)}
    if region is not None:
        mask = inside(domain, region, "data.region")
        for position, dim in enumerate(domain.dims):
            others = tuple(other for other in range(mask.ndim) if other != position)
            window[dim] = np.flatnonzero(mask.any(axis=others))
    for index, axis in enumerate(domain.axes):
        if len(axis.dims) == 1:
            kept = window[axis.dims[0]]
            order = _neighbourly(axis.values[kept], domain.geographic and index == 0)
            window[axis.dims[0]] = kept[order]
    axes = tuple(
        replace(axis, values=axis.values[np.ix_(*(window[dim] for dim in axis.dims))])
        for axis in domain.axes
    )
    return replace(domain, axes=axes), window


def _neighbourly(values: np.ndarray, circular: bool) -> np.ndarray:
    """Return an order in which neighbours in the array are neighbours in space."""
    steps = np.diff(values.astype(np.float64))
    order = np.arange(len(values))
    if not (np.all(steps > 0) or np.all(steps < 0)):
        order = np.argsort(values, kind="stable")
    if circular and len(values) > 2:
        gaps = np.abs(np.diff(values[order], append=values[order[0]])) % 360
        gaps[-1] = 360 - gaps[-1]
        if gaps.max() > 1.5 * gaps[-1]:
            order = np.roll(order, -gaps.argmax() - 1)
    return order


def _bounds(domain: Domain, box: Any, key: str) -> dict[int, tuple[float, float]]:
    advice = f"{key}={box} must give a lower and an upper bound for {', '.join(domain.names)}."
    try:
        pairs = np.array(list(box.values()) if isinstance(box, dict) else box, float).reshape(-1, 2)
    except (TypeError, ValueError):
        raise UserError(advice) from None
    axes = [axis_named(domain, n) for n in box] if isinstance(box, dict) else range(len(pairs))
    require(len(axes) == len(pairs) <= len(domain.axes) and None not in axes, advice)
    return {a: (low, high) for a, (low, high) in zip(axes, pairs, strict=True) if a is not None}
