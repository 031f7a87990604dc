import shutil

import meshio
import numpy as np
import pytest
import xarray as xr
from scipy.spatial import Delaunay

from data_prep.convert import pipeline
from data_prep.settings import DataSettings
from fen_dist import forecast
from tests.trained import model_on

pytestmark = pytest.mark.slow


def test_the_model_file_and_the_newest_files_forecast_past_the_last_date(shared, tmp_path):
    loose = sorted((shared / "data/cmems-muroto-daily").glob("*.nc"))
    (archive,) = (shared / "data/cmems-muroto-daily").glob("*.tar*")
    shutil.unpack_archive(archive, tmp_path / "all", filter="data")
    old = [str(file) for file in sorted((tmp_path / "all").rglob("*.nc"))[:30]]
    level = pipeline.prepare(DataSettings(source=old, store=str(tmp_path / "old.zarr")))
    model = model_on(level, tmp_path)
    shutil.rmtree(tmp_path / "old.zarr")

    source = f"forecast.source=[{','.join(map(str, loose))}]"
    assert (
        forecast.main([f"forecast.model={model}", source, f"forecast.output={tmp_path}/a.nc"]) == 0
    )
    result, last = xr.load_dataset(tmp_path / "a.nc"), xr.load_dataset(loose[-1])
    assert result.forecast_reference_time == last.time[0]
    assert result.time[0] == last.time[0] + np.timedelta64(1, "D")
    assert result.sizes["node"] == len(level.trajectories[0].mesh.points)
    start = last.thetao.squeeze().sel(
        longitude=result.longitude, latitude=result.latitude, method="nearest"
    )
    assert abs(result.thetao[0] - start).max() < 1


def test_one_vtu_frame_on_an_unseen_mesh_is_enough(shared, tmp_path):
    data = DataSettings(source=str(shared / "data/fenics-heat-pvd"), store=str(tmp_path / "a.zarr"))
    level = pipeline.prepare(data)
    (name,), seen = level.schema.variables, level.trajectories[0].mesh
    rng = np.random.default_rng(0)
    points = rng.uniform(seen.points.min(0), seen.points.max(0), (200, 2))
    cells = Delaunay(points).simplices
    frame = meshio.Mesh(
        np.pad(points, ((0, 0), (0, 1))), [("triangle", cells)], {name: points[:, 0]}
    )
    frame.write(tmp_path / "frame.vtu")

    model = model_on(level, tmp_path)
    arguments = [f"forecast.source={tmp_path}/frame.vtu", f"forecast.output={tmp_path}/a.nc"]
    assert forecast.main([f"forecast.model={model}", *arguments, "forecast.times=[1e-6]"]) == 0
    result = xr.load_dataset(tmp_path / "a.nc")
    assert result.sizes["node"] == 200 and result.sizes["face"] == len(cells)
    np.testing.assert_allclose(result[name][0], result.x, atol=1e-3)
