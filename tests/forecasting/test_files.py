import json
import subprocess
import sys
from xml.etree import ElementTree

import fsspec
import meshio
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import xarray as xr

import fen_dist
from data_prep.io.errors import UserError
from fen_dist.forecasting.exports import export
from tests.trained import model_for, sea

NAMES = ["<b>x</b>", "=1+1"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    data = xr.merge([sea(name=name) for name in NAMES])
    return model_for(data, tmp_path_factory.mktemp("names"))[1]


@pytest.fixture(scope="module")
def result(path):
    return fen_dist.load(path)(xr.merge([sea(name=name) for name in NAMES]))


@pytest.mark.parametrize("name", ["out.nc", "out.zarr", "memory://forecasts/out.zarr"])
def test_netcdf_and_zarr_hold_the_forecast_and_replace_an_older_one(result, tmp_path, name):
    url = name if "://" in name else str(tmp_path / name)
    export(result.isel(time=[0]), url)
    export(result, url)
    options = {"engine": "zarr", "consolidated": False} if name.endswith("zarr") else {}
    with xr.open_dataset(url, **options) as saved:
        fields = {field.attrs.get("long_name"): field for field in saved.values()}
        for variable in NAMES:
            np.testing.assert_array_equal(fields[variable], result[variable])
        assert saved.forecast_reference_time == np.datetime64("2020-01-20")
    assert len(list(tmp_path.iterdir())) <= 1


def test_a_csv_has_a_row_for_each_time_and_node_and_no_formula(result, tmp_path):
    export(result, tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table)[:6] == ["time", "lon", "lat", "<b>x</b>", "'=1+1", "frames_since_data"]
    np.testing.assert_allclose(table["'=1+1"], result["=1+1"].values.ravel())


def test_a_paraview_series_lists_its_frames_and_leaves_no_old_ones(result, tmp_path):
    export(result, tmp_path / "out.pvd")
    export(result, tmp_path / "out.pvd")
    frames = ElementTree.parse(tmp_path / "out.pvd").findall("Collection/DataSet")
    assert [float(frame.get("timestep")) for frame in frames] == [1, 2, 3]
    assert len(list(tmp_path.rglob("*.vtu"))) == 3
    last = meshio.read(tmp_path / frames[-1].get("file"))
    np.testing.assert_array_equal(last.point_data["<b>x</b>"], result["<b>x</b>"][-1])
    np.testing.assert_array_equal(last.cells_dict["triangle"], result.mesh_cells)


@pytest.mark.parametrize("name", ["out.nc", "out.zarr", "out.csv"])
def test_a_failed_write_leaves_the_older_forecast_and_nothing_else(
    result, tmp_path, monkeypatch, name
):
    def contents():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    def full(descriptor):
        raise OSError(28, "No space left on device")

    export(result.isel(time=[0]), tmp_path / name)
    before = contents()
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        export(result, tmp_path / name)
    assert contents() == before


def test_a_store_is_never_replaced_by_a_forecast(result, path):
    with pytest.raises(UserError, match="is not a forecast"):
        export(result, path.parent / "data.zarr")


def rewritten(path, folder, change):
    tensors = safetensors.numpy.load_file(path)
    header = json.loads(tensors["header"].tobytes())
    change(header)
    tensors["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    safetensors.numpy.save_file(tensors, folder / "changed.safetensors")
    return folder / "changed.safetensors"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header: header.update(format=999), "newer fen_dist"),
        (lambda header: header["model"].update(width=5), "damaged"),
        (lambda header: header["model"].update(terms=["this.Term"]), r"terms=\['this.Term'\]"),
    ],
)
def test_a_model_that_cannot_be_trusted_or_understood_is_refused(path, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        fen_dist.load(rewritten(path, tmp_path, change))
    assert "this" not in sys.modules


def test_a_missing_or_truncated_model_is_an_error(path, tmp_path):
    for missing in (tmp_path, tmp_path / "typo", path.with_name("modle.safetensors")):
        with pytest.raises(UserError, match="There is no model"):
            fen_dist.load(missing)
    fsspec.filesystem("memory").pipe("/cut.safetensors", path.read_bytes()[:-9])
    with pytest.raises(UserError, match="damaged"):
        fen_dist.load("memory://cut.safetensors")


@pytest.mark.slow
def test_loading_imports_no_ray_dask_or_wandb(path):
    program = (
        "import sys, fen_dist; assert 'torch' not in sys.modules; fen_dist.load(sys.argv[1]); "
        "assert not {'ray', 'dask', 'distributed', 'wandb'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, path], check=True)
