"""Small synthetic files in the layouts of real producers. Each `case.json` has the right values."""

import importlib.util
import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from data_prep.io.errors import UserError
from tests.data_prep.samples import build, only

FOLDERS = sorted((Path(__file__).parent / "producers").iterdir())


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_producers_layout_gives_its_values(folder, tmp_path, monkeypatch):
    if "grib" in folder.name and not importlib.util.find_spec("cfgrib"):
        pytest.skip("needs the GRIB extra")
    monkeypatch.chdir(folder)
    case = json.loads(Path("case.json").read_text())
    pairs = (text.removeprefix("data.").split("=") for text in case["settings"])
    settings, expect = {key: yaml.safe_load(value) for key, value in pairs}, case["expect"]
    if "refused_naming" in expect:
        with pytest.raises(UserError, match=expect["refused_naming"]):
            build(case["source"], tmp_path / "a.zarr", **settings)
        return
    level = build(case["source"], tmp_path / "a.zarr", **settings)
    own, schema = only(level), level.schema
    nodes = expect.get("nodes_with_data", expect["source_nodes"])
    assert own.values[:].shape == (expect["frames"], nodes, len(expect["variables"]))
    assert len(own.mesh.cells) == expect.get("cells", len(own.mesh.cells))
    means = dict(zip(schema.variables, np.nanmean(own.values[:], (0, 1), float), strict=True))
    assert means == pytest.approx(expect["mean"], rel=1e-3)
    for key, time in (("first_time", own.times[0]), ("last_time", own.times[-1])):
        if key in expect and schema.calendar:
            assert f"{schema.format_time(time).replace('T', ' ')} 00:00".startswith(expect[key])
        elif key in expect:
            assert time == pytest.approx(float(expect[key]))
