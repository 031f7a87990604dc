"""The least that each job can cost: `python -m benchmarks.commands.floors NAME PATH`.

Each imports only its own libraries, so that the process's start counts as it does in a command.
"""

import sys
from pathlib import Path

import zarr


def read(folder):
    """Decode every value once, with the format's own library, and keep nothing."""
    paths = sorted(folder.iterdir())
    for path in paths:
        if decode := DECODERS.get(path.suffix):
            decode(path)


def netcdf(path):
    import netCDF4

    with netCDF4.Dataset(path) as dataset:
        for variable in dataset.variables.values():
            variable[...]


def store(path):
    """Every array of a Zarr store, a chunk at a time."""
    for _, member in zarr.open_group(path, mode="r", use_consolidated=False).members(None):
        if isinstance(member, zarr.Array) and member.ndim:
            for block in range(member.cdata_shape[0]):
                member.blocks[block]


def grib(path):
    import cfgrib

    cfgrib.open_dataset(path, backend_kwargs={"indexpath": ""}).load()


def csv(path):
    import pandas as pd

    pd.read_csv(path, **({"sep": ";", "decimal": ","} if path.stem[0] == "S" else {}))


def parquet(path):
    import pandas as pd

    pd.read_parquet(path)


def vtu(path):
    import meshio

    meshio.vtu.read(path)


def xdmf(path):
    import meshio

    with meshio.xdmf.TimeSeriesReader(path) as reader:
        reader.read_points_cells()
        for frame in range(reader.num_steps):
            reader.read_data(frame)


def raw(path):
    """Formats whose values lie in the file as they are, under a checksum."""
    import zlib

    with path.open("rb") as file:
        while block := file.read(2**24):
            zlib.crc32(block)


def with_torch(path):
    """Importing torch, and reading a store."""
    import torch  # noqa: F401

    store(path)


def with_ray(path):
    """The same in a task on a new Ray, which is started as the commands start it."""
    import ray
    import torch  # noqa: F401

    from fen_dist.distributed.cluster import connect

    with connect():
        ray.get(ray.remote(with_torch).remote(path))


DECODERS = {
    ".nc": netcdf, ".zarr": store, ".grib2": grib, ".csv": csv, ".parquet": parquet, ".vtu": vtu,
    ".xdmf": xdmf, ".tfrecord": raw, ".tar": raw,
}  # fmt: skip

if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
