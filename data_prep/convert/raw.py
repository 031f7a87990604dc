"""Read raw files or data in Python without a store, the way a trained model's schema says."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.assemble import alignment
from data_prep.assemble.fields import all_fields, expand, value_type
from data_prep.assemble.grouping import group_pieces
from data_prep.assemble.trajectories import SourceTrajectory, assemble
from data_prep.assemble.units import settings_for
from data_prep.convert import scanning
from data_prep.convert.from_python import as_paths, is_in_memory, scan_objects, tables_as_files
from data_prep.convert.tasks import TaskRunner
from data_prep.io.errors import UserError, listing, reading, require
from data_prep.readers import names
from data_prep.readers.tables import sheets
from data_prep.readers.tables.numbers import read_coordinates
from data_prep.records import Domain, Schema
from data_prep.settings import DaskSettings, DataSettings
from data_prep.sources import finding


@contextmanager
def open_raw(source: Any, schema: Schema) -> Iterator[list[SourceTrajectory]]:
    """Yield the trajectories, whose values can be read inside the context.

    `source` is one or more xarray objects, pandas tables, paths or URLs.
    Inputs may be absent, a frame may hold only forcing, and `data.frame_stride` is not applied.
    """
    data = settings_for(schema, replace(DataSettings(**schema.reading), frame_stride=1))
    with TaskRunner(DaskSettings(workers=0)) as runner, tables_as_files(source) as source:
        if is_in_memory(source):
            pieces = scan_objects(source, data, schema.variables[0])
        else:
            data = replace(data, source=as_paths(source), reader="auto")
            pieces, _ = scanning.scan(*finding.find(data), data, runner)
        names = [*expand(all_fields(pieces), schema.variables, "data.variables"), *schema.inputs]
        groups, _ = group_pieces(pieces, names, data, schema)
        dtype, framed = value_type(pieces, schema.variables), [*schema.variables, *schema.forcing]
        yield [assemble(group, schema, data, dtype, framed) for group in groups]


def read_points(path: str, schema: Schema) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """Return the points (point, space) of a table in the schema's coordinates, and their names."""
    require(
        Path(path).is_file(),
        f"forecast.at={path} is not `mesh`, `source`, a file or a list of points.",
    )
    spelling = {k: v for k, v in schema.reading.items() if k in ("encoding", "station_column")}
    settings = DataSettings(coordinates=list(schema.coordinates), **spelling)
    with reading(path):
        sheet = sheets.read_sheets(path, settings)[0]
    usual = (names.LONGITUDE, names.LATITUDE) if schema.projection else (names.X, names.Y, names.Z)
    columns = {}
    for name, others in zip(schema.coordinates, usual, strict=False):
        column = names.find([name, *others], sheet.columns)
        require(column, f"{path} has no column {name}, only {listing(sheet.columns, 30)}.")
        columns[column] = read_coordinates(sheet, str(column), settings)
    points = np.column_stack(list(columns.values()))
    if len(lines := sheet.rows.index[np.isnan(points).any(axis=1)]):
        raise UserError(f"{path}, line {lines[0]} lacks a coordinate.")
    # Failing a usual header, the first column of words names the places.
    rest = sheet.rows.drop(columns=list(columns)).astype(str)
    worded = [name for name in rest.columns if rest[name].str.match(r"[^\W\d]").mean() > 0.5]
    station = names.find(
        filter(None, [settings.station_column, *names.STATION, *worded]), sheet.columns
    )
    return points, tuple(sheet.rows[station].astype(str)) if station else None


def find_nodes(nodes: Domain, among: Domain) -> np.ndarray:
    """Return the place of each of `nodes` among other nodes, and -1 where it is not there."""
    targets = alignment.place(nodes, among).targets
    return np.arange(nodes.size) if targets is None else targets
