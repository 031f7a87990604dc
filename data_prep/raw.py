"""Read raw files or an xarray dataset without a store, the way a trained model's schema says."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from data_prep import scanning, sources
from data_prep.assembly import Series, assemble
from data_prep.blocks import Block
from data_prep.domain import Domain
from data_prep.readers import datasets
from data_prep.records import Frames, Schema
from data_prep.settings import DaskSettings, DataSettings
from data_prep.workers import Workers


@dataclass(frozen=True, eq=False)
class RawTrajectory:
    """A trajectory at all nodes of its domain."""

    name: str
    domain: Domain
    times: np.ndarray
    """Every frame of a variable or of forcing; `data.frame_stride` is not applied."""
    values: Frames
    forcing: Frames
    """NaN where the files lack it, as is `static`."""
    static: np.ndarray
    fixed: np.ndarray | None
    """(node, feature), by boxes and node fields; None if the files lack such a field.
    `Site.of` and `mesh_site` add the boundary."""


class _Columns:
    def __init__(self, block: Block, columns: slice) -> None:
        self._block, self._columns = block, columns
        self.shape = (len(block.times), block.placement.size, len(range(block.width)[columns]))

    def __getitem__(self, frames: slice) -> np.ndarray:
        start, stop, step = frames.indices(self.shape[0])
        return self._block.between(start, stop).read()[::step, self._columns].transpose(0, 2, 1)


@contextmanager
def open_raw(source: str | list[str] | xr.Dataset, schema: Schema) -> Iterator[list[RawTrajectory]]:
    """Yield the trajectories. Their values are read when sliced, inside the context."""
    data = replace(DataSettings(**schema.reading), frame_stride=1)
    with Workers(DaskSettings(workers=0)) as workers:
        if isinstance(source, xr.Dataset):
            pieces = datasets.scan_object(source, "the dataset", data)
        else:
            data = replace(data, source=source)
            files = sources.find(replace(data, reader="auto"))
            pieces = scanning.scan(files, replace(data, reader="auto"), workers).pieces
        series = assemble(pieces, data, schema, lenient=True).series
        yield [_trajectory(own, schema) for own in series]


def _trajectory(series: Series, schema: Schema) -> RawTrajectory:
    count = len(schema.variables)
    values, forcing = (_Columns(series.frames, s) for s in (slice(count), slice(count, None)))
    static, fixed = series.read_static(schema)
    known = fixed if series.has_rule_fields else None
    return RawTrajectory(series.name, series.domain, series.times, values, forcing, static, known)
