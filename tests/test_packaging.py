"""The package, as a user installs it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    for folder in ("fen_dist", "data_prep", "configs"):
        shutil.copytree(ROOT / folder, source / folder)
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--target", "site"]
    subprocess.run([sys.executable, "-m", "pip", *install, source], check=True, cwd=tmp_path)
    shutil.rmtree(source)
    code = """if True:
        import data_prep, fen_dist.train as train
        assert "site" in train.__file__.split("/") and "site" in data_prep.__file__.split("/")
        raise SystemExit(train.main(["debug", "model.width=8", "run.dir=run"]))
    """
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path, env=environment)
    assert (tmp_path / "run" / "report.html").stat().st_size > 10_000


def test_a_training_step_needs_only_torch_torchdiffeq_numpy_and_scipy():
    code = """if True:
        import sys, benchmarks.step
        ours = {"ray", "zarr", "xarray", "dask", "omegaconf", "pydantic", "wandb", "rich", "pandas"}
        assert not (found := ours & set(sys.modules)), found
    """
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)
