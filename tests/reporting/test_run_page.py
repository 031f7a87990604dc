import base64
import io
import re
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from PIL import Image

import data_prep
from fen_dist.forecasting.model_file import SavedModel
from fen_dist.forecasting.verifying import Verifier
from fen_dist.reporting.canvas import figure
from fen_dist.reporting.example import ExampleForecast
from fen_dist.reporting.maps import Maps
from fen_dist.reporting.outlines import outlines
from fen_dist.reporting.run_page import run_page
from fen_dist.reporting.views import view_of
from fen_dist.windows.splits import Windows
from tests.trained import model_for, sea


def shown(data, folder):
    level, path = model_for(data, folder, calibrated=True)
    saved, windows = SavedModel.load(str(path)), Windows.of_split(level, "test", 2)
    return (
        saved,
        windows,
        ExampleForecast.of(saved.model, saved.loader(), windows, saved.uncertainty),
    )


def test_the_page_stands_alone_and_users_text_stays_text(tmp_path):
    name = r"<b>x</b> $\nonsense$"
    saved, windows, case = shown(sea(name=name), tmp_path)
    verified = Verifier(saved, Windows.of_split(windows.level, "train", 2))(windows, "test")
    evaluation = {"model": "tfen", "parameters": 1, "split": "test", "meshes": []}
    evaluation |= {"forecast": {"nodes": 1, "horizon": 2, **verified.scores}, "extrapolation": None}
    page = run_page("<i>run</i>", case, [], None, evaluation, verified.by_node, "dir: <u>")
    assert "too short to tell" in page and "2 days ahead: 2020-01-20" in page
    assert "&lt;b&gt;x&lt;/b&gt;" in page and not re.search("<[biu]>", page)
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(link.startswith(("data:", "#")) for link in links)
    frames = {link for link in links if link.startswith("data:image/jpeg")}
    assert len(frames) == 3
    assert Image.open(io.BytesIO(base64.b64decode(frames.pop().partition(",")[2]))).width > 1000


@pytest.mark.parametrize("space", [1, 3])
def test_curves_and_slices_show_a_forecast_even_if_it_diverged(tmp_path, space):
    points = np.random.default_rng(0).uniform(size=(40, space))
    values = np.sin(3 * points[:, 0] - 0.2 * np.arange(20)[:, None])
    _, _, case = shown(data_prep.to_dataset(points, {"u": values}, np.arange(20)), tmp_path)
    maps = Maps(replace(case, forecast=np.where([[[1]], [[1]], [[0]]], case.forecast, np.nan)))
    assert len(set(maps.animation(1, "")[0])) == 3
    assert maps.flow(case.dynamics).startswith(b"\x89PNG")
    assert ("slice" in maps.view.note) == (space == 3)


def test_a_map_is_whole_across_the_date_line_and_blank_on_land(tmp_path):
    data = sea()
    data = data.assign_coords(lon=xr.DataArray((data.lon.values + 336) % 360 - 180, dims="lon"))
    _, _, case = shown(data, tmp_path)
    view = view_of(case.mesh, case.schema)
    assert view.extent[1] - view.extent[0] == pytest.approx(7 * 1.08)
    inside = view.to_pixels.inside.reshape(view.grid.shape[:2])
    assert inside[20, 20] and not inside[-16, -16] and inside[-16, 16]


def test_stations_are_markers_and_one_without_a_reading_is_hollow(tmp_path):
    _, _, case = shown(sea(), tmp_path)
    view, values = view_of(case.mesh, case.schema, stations=True), case.truth[0, :, 0].copy()
    values[3] = np.nan
    with figure(1, 1, 3) as (drawing, grid):
        markers = view.draw(grid[0, 0], values, (289, 291), "viridis")
        drawing.canvas.draw()
    assert (markers.get_facecolor()[:, 3] == 0).tolist() == np.isnan(values).tolist()
    assert np.isfinite(markers.get_offsets()).all()


def test_outlines_pass_through_known_places():
    extent = (5, 15, 47, 56)
    coast, border = outlines(lambda x: x, np.reshape(extent, (2, 2)).T, extent)

    def distance(line, place):
        return np.nanmin(np.linalg.norm(line - place, axis=1))

    basel, cuxhaven = (7.59, 47.59), (8.70, 53.87)
    assert distance(border, basel) < 0.05 and distance(coast, basel) > 2
    assert distance(coast, cuxhaven) < 0.05 and distance(border, cuxhaven) > 0.5
