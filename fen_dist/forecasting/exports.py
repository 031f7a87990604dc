"""A data set to NetCDF, Zarr, CSV or a ParaView series. No reader ever finds half of one."""

import re
import tempfile
import uuid
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np
import xarray as xr

from data_prep.io import files
from data_prep.io.errors import require
from data_prep.io.own_files import FRAME_NAME, PERIOD, REFERENCE_TIME, is_forecast
from data_prep.io.urls import located
from data_prep.records import sphere
from fen_dist.forecasting.datasets import AGE, CELLS, REALIZATION, STATION, TOPOLOGY
from fen_dist.forecasting.settings import FORMATS
from fen_dist.spreadsheet import as_text

_VTK_SIMPLICES = {1: 3, 2: 5, 3: 10}


def export(dataset: xr.Dataset, url: str) -> None:
    """Write a forecast. It replaces only an earlier forecast.

    Args:
        dataset: What `forecast` or `dynamics` returned.
        url: A path or URL that ends in `.nc`, `.zarr`, `.csv` or `.pvd`.

    Example:
        forecaster.write(forecaster.forecast(steps=3), "forecast.csv")
    """
    url = str(url).rstrip("/")
    suffix = Path(url).suffix.lower()
    require(suffix in FORMATS, f"{url} must end in one of {', '.join(FORMATS)}.")
    require(
        _is_vacant(url, suffix) or is_forecast(url),
        f"{url} exists and is not a forecast, so it stays. Choose another name for the output.",
    )
    write = {".nc": _netcdf, ".zarr": _zarr, ".csv": _csv, ".pvd": _paraview}[suffix]
    with tempfile.TemporaryDirectory() as scratch:
        write(dataset, url, Path(scratch))


def _is_vacant(url: str, suffix: str) -> bool:
    if suffix == ".zarr":
        return not files.names(url)
    filesystem, path = located(url)
    return not files.exists(url) or not filesystem.size(path)


def _netcdf(dataset: xr.Dataset, url: str, scratch: Path) -> None:
    _with_legal_names(dataset).to_netcdf(scratch / "file.nc", engine="netcdf4")
    files.write(url, (scratch / "file.nc").read_bytes())


def _zarr(dataset: xr.Dataset, url: str, scratch: Path) -> None:
    dataset = _with_legal_names(dataset)
    if STATION in dataset.coords:  # Zarr 3 specifies only strings of variable length.
        dataset.coords[STATION] = dataset[STATION].astype(object)
    dataset.to_zarr(scratch, mode="w", consolidated=False, zarr_format=3)

    filesystem, path = located(url)
    if url.partition("://")[0] in files.OBJECT_STORES:
        # These cannot rename a folder. Without its root's metadata, a group does not open.
        if files.names(url):
            files.remove(f"{url}/zarr.json")
            filesystem.rm(path, recursive=True)
        _copy(scratch, url)
        return
    new, old = (f"{path.rpartition('/')[0]}/.{uuid.uuid4().hex}{files.PARTIAL}" for _ in range(2))
    try:
        _copy(scratch, filesystem.unstrip_protocol(new))
        if filesystem.exists(path):
            filesystem.mv(path, old, recursive=True)
        filesystem.mv(new, path, recursive=True)
    except BaseException:
        if filesystem.exists(old) and not filesystem.exists(path):
            filesystem.mv(old, path, recursive=True)
        raise
    finally:
        for leftover in filter(filesystem.exists, (new, old)):
            filesystem.rm(leftover, recursive=True)


def _copy(folder: Path, url: str) -> None:
    """Copy the deepest files first."""
    for file in sorted(filter(Path.is_file, folder.rglob("*")), key=lambda x: -len(x.parts)):
        files.write(f"{url}/{file.relative_to(folder).as_posix()}", file.read_bytes())


def _csv(dataset: xr.Dataset, url: str, scratch: Path) -> None:
    """A row for each time and place."""
    mappings = [field.attrs.get("grid_mapping", "") for field in dataset.values()]
    dataset = _members_apart(dataset).drop_vars([CELLS, TOPOLOGY, *mappings], errors="ignore")
    table = dataset.to_dataframe(next(iter(dataset.values())).dims).reset_index()
    last = [*dataset.data_vars, AGE, REFERENCE_TIME, PERIOD]
    first = [name for name in table if name in dataset.coords and name not in last]
    if STATION in dataset.coords:
        table[STATION] = table[STATION].map(as_text)
    files.write(url, table[first + last].rename(columns=as_text).to_csv(index=False))


def _paraview(dataset: xr.Dataset, url: str, scratch: Path) -> None:
    """The frames go into a folder under new names, so the old series stands until the new does."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
    from vtkmodules.vtkCommonCore import vtkPoints
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkUnstructuredGrid
    from vtkmodules.vtkIOXML import vtkXMLUnstructuredGridWriter

    require(
        CELLS in dataset.coords,
        "A .pvd series needs a mesh. Set forecast.at=mesh, or write .nc, which ParaView opens too.",
    )
    require(
        REFERENCE_TIME not in dataset.dims,
        "A .pvd series holds one forecast. Write forecast.starts to .nc, .zarr or .csv.",
    )
    dataset = _members_apart(dataset)
    names = dataset[TOPOLOGY].attrs["node_coordinates"].split()
    grid, points, cells = vtkUnstructuredGrid(), vtkPoints(), vtkCellArray()
    points.SetData(numpy_to_vtk(_paraview_points(dataset, names), deep=True))
    cells.SetData(len(names) + 1, numpy_to_vtkIdTypeArray(dataset[CELLS].values.ravel(), deep=True))
    grid.SetPoints(points)
    grid.SetCells(_VTK_SIMPLICES[len(names)], cells)
    writer = vtkXMLUnstructuredGridWriter()
    writer.SetInputData(grid)
    writer.SetFileName(str(scratch / "frame.vtu"))
    writer.SetDataModeToBinary()
    fields: dict[str, list[np.ndarray]] = {}
    for name, field in dataset.items():
        vector = name if "comment" in field.attrs else field.attrs.get("vector", name)
        fields.setdefault(str(vector), []).append(field.values)
    fields[AGE] = [dataset[AGE].broadcast_like(dataset[PERIOD]).values]
    clock = dataset[dataset[PERIOD].dims[0]]
    times = clock if clock.dtype.kind == "f" else dataset[PERIOD]

    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    root.set(REFERENCE_TIME, str(dataset[REFERENCE_TIME].values))
    series = ElementTree.SubElement(root, "Collection")
    folder, mark = f"{url[:-4]}_frames", uuid.uuid4().hex[:8]
    for frame, time in enumerate(times.values.tolist()):
        for name, parts in fields.items():
            values = _in_3d([x[frame] for x in parts]) if len(parts) > 1 else parts[0][frame]
            array = numpy_to_vtk(values, deep=True)
            array.SetName(
                escape(name, {'"': "&quot;"})
            )  # VTK writes names into the XML as they are.
            grid.GetPointData().AddArray(array)
        if not writer.Write():
            raise OSError(f"A frame could not be written to {scratch}.")
        name = f"{mark}_{frame:06d}.vtu"
        files.write(f"{folder}/{name}", (scratch / "frame.vtu").read_bytes())
        relative = f"{Path(folder).name}/{name}"
        ElementTree.SubElement(series, "DataSet", timestep=repr(time), file=relative)
    files.write(url, ElementTree.tostring(root, "utf-8", xml_declaration=True))
    for name in files.names(folder):
        if re.fullmatch(FRAME_NAME, name) and not name.startswith(mark):
            files.remove(f"{folder}/{name}")


def _paraview_points(dataset: xr.Dataset, names: list[str]) -> np.ndarray:
    """A mesh whose cells cross the edge of the map is shown as a globe."""
    points = _in_3d([dataset[name].values for name in names])
    is_geographic = dataset[names[0]].attrs.get("standard_name") == "longitude"
    if is_geographic and np.ptp(points[dataset[CELLS].values, 0], axis=1).max() > 180:
        return sphere.from_degrees(points[:, :2])
    return points


def _members_apart(dataset: xr.Dataset) -> xr.Dataset:
    """Turn NAME_members into NAME_members_0, NAME_members_1 and so on."""
    members = {
        f"{name}_{number}": field.isel({REALIZATION: number}, drop=True)
        for name, field in dataset.items()
        for number in range(field.sizes.get(REALIZATION, 0))
    }
    return dataset.drop_dims(REALIZATION, errors="ignore").assign(members)


def _in_3d(components: list[np.ndarray]) -> np.ndarray:
    return np.pad(np.column_stack(components), ((0, 0), (0, max(0, 3 - len(components)))))


def _with_legal_names(dataset: xr.Dataset) -> xr.Dataset:
    """No name may hold a slash or begin with a symbol. `long_name` keeps the true one."""
    names: dict[Any, str] = {}
    for name in dataset.data_vars:
        legal = re.sub(r"^\W|[/\\\x00-\x1f]|\s$", "_", str(name))
        while legal != name and (legal in dataset.variables or legal in names.values()):
            legal += "_"
        names[name] = legal
        if legal != name:
            dataset = dataset.assign({name: dataset[name].assign_attrs(long_name=name)})
    return dataset.rename_vars(names)
