"""Describe the variables of a dataset as fields."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from data_prep.readers import names
from data_prep.readers.netcdf import cf
from data_prep.readers.netcdf.domains import staggering
from data_prep.readers.netcdf.values import FieldSource
from data_prep.readers.piece import ALONG_GRID, Field, components, is_precise
from data_prep.records import Domain

_COMPONENT_DIMS = ("component", "components", "vector", "dim", "xy", "xyz")
_GRID_RELATIVE = re.compile(r"(^|_)[xy]_(\w+_)?(velocity|wind|stress)|grid_(east|north)ward")
_OCEAN_MASKS = ("mask_rho", "tmask", "tmaskutil", "wet")


def describe_variable(
    name: str, variable: xr.Variable, *, turned: bool = False, staggered: bool = False
) -> Field:
    """Return what a variable's attributes say. A `turned` grid's axes are not east and north."""
    attributes = {key: cf.attribute(variable, key) for key in ("long_name", "standard_name")}
    attributes["long_name"] = attributes["long_name"] or cf.attribute(variable, "description")
    standard = attributes["standard_name"]
    if (
        turned
        and variable.attrs.get("GRIB_uvRelativeToGrid") == 1
        and re.search("(east|north)ward", standard)
    ):
        # cfgrib names winds as if they all were relative to the earth.
        attributes["standard_name"] = standard = standard.replace("eastward", "x").replace(
            "northward", "y"
        )
    if turned and (staggered or _GRID_RELATIVE.search(standard)):
        attributes["comment"] = ALONG_GRID
    is_flag = {"flag_values", "flag_masks"} & set(variable.attrs) or re.search(
        "flag$|number_of_obs", standard
    )
    # CF's land_binary_mask is no reason to drop values: an atmosphere has them over land.
    options = [cf.attribute(variable, f"option_{value}").lower() for value in (0, 1)]
    is_mask = options == ["land", "water"] or standard == "sea_binary_mask" or name in _OCEAN_MASKS
    return Field(
        units=cf.units_of(variable),
        precise=is_precise(np.dtype(variable.encoding.get("dtype", variable.dtype))),
        attributes={key: value for key, value in attributes.items() if value},
        sea=(1,) if is_mask and not staggered else (),
        left_out="a flag" if is_flag or is_mask or names.bookkeeping(name) == "a flag" else "",
    )


def read_fields(
    dataset: xr.Dataset,
    domain: Domain,
    cell_dim: str | None,
    time_dim: str | None,
    split: Collection[str],
    skipped: Collection[Any],
) -> dict[str, tuple[Field, FieldSource]]:
    """Return each field and where it is. The dimensions to `split` along are not further ones."""
    found, turned = {}, domain.is_turned
    has_reals = any(
        time_dim in x.dims and x.ndim > 1 and not _is_count(x.variable) for x in dataset.values()
    )
    for name, variable in cf.variables_of(dataset).items():
        if name in (*domain.names, *skipped) or variable.dtype.kind not in "fiub":
            continue
        dims, faces = set(variable.dims), staggering(dataset, variable, domain)
        spatial = cell_dim in dims or (faces is not None and domain.dims != ("corner",))
        field = describe_variable(name, variable, turned=turned, staggered=bool(faces))
        timed, is_data = (
            time_dim is None or time_dim in dims,
            name in dataset.data_vars and "cf_role" not in variable.attrs,
        )
        further = [
            str(x)
            for x in variable.dims
            if x not in (*domain.dims, *(faces or ()), *split, time_dim, cell_dim)
        ]
        elsewhere = not spatial and [
            dim for dim in further if dataset.sizes[dim] > 1 and not _is_bounds(dim)
        ]
        left_out = f"on {elsewhere[-1]}, not on the nodes" if elsewhere else field.left_out
        if spatial and has_reals and _is_count(variable):
            left_out = left_out or "whole numbers without a unit"
        field = replace(
            field,
            timed=timed,
            precise=field.precise or cell_dim in dims,
            default=spatial and is_data and not left_out,
            left_out=left_out if is_data else "",
            sea=field.sea if spatial and (not timed or dataset.sizes.get(time_dim, 1) == 1) else (),
        )
        if elsewhere and (dims & set(domain.dims) or domain.kind == "mesh"):
            problem = (
                f"{name} lies along {elsewhere[-1]}, and not at the nodes {list(domain.dims)}. "
                "Name its own coordinates in data.coordinates, or leave it out."
            )
            found[name] = replace(field, problem=problem), FieldSource(name)
            continue
        for key, (part, picks) in _unfold(dataset, name, field, further).items():
            found[key] = part, FieldSource(name, picks, faces or {})
    return found


def _is_count(variable: xr.Variable) -> bool:
    stored = np.dtype(variable.encoding.get("dtype", variable.dtype))
    return (
        stored.kind in "iub"
        and "scale_factor" not in variable.encoding
        and not cf.units_of(variable)
    )


def _is_bounds(dim: str) -> bool:
    return bool(
        names.find(
            ("bnds", "bounds", "nv", "nbnd", "nb2", "axis_nbounds", "d2", *_COMPONENT_DIMS), [dim]
        )
    )


def _unfold(
    dataset: xr.Dataset, name: str, field: Field, further: list[str]
) -> dict[str, tuple[Field, dict[str, int]]]:
    """Resolve a variable's further dimensions: single ones drop out, one may hold components."""
    sizes = {dim: dataset.sizes[dim] for dim in further}
    picks = dict.fromkeys(sizes, 0)
    long = [dim for dim, size in sizes.items() if size > 1]
    if not long:
        return {name: (field, picks)}
    dim = long[0]
    if len(long) == 1 and names.find(_COMPONENT_DIMS, long):
        parts = components(name, sizes[dim], field).items()
        return {key: (part, {**picks, dim: i}) for i, (key, part) in enumerate(parts)}
    problem = (
        f"{name} has the further dimension {dim}. Pick along it with data.select.{dim}=VALUE, "
        f"from {cf.choices(dataset, dim)}. (If it is time, a coordinate or a set of runs, name it "
        "in data.time, data.coordinates or data.trajectories. If it holds versions that fill each "
        f"other's gaps, set data.select.{dim}=merge.)"
    )
    return {name: (replace(field, problem=problem, sea=()), picks)}
