"""The package and its manual, as a user meets them."""

import importlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tiny import history, write_wave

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


def test_the_training_pages_commands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "currents").mkdir()
    write_wave(tmp_path / "currents" / "wave.nc")
    page = (ROOT / "docs" / "training.md").read_text()
    for line in re.findall(r"^python -m (.*)", page, re.MULTILINE):
        module, *arguments = shlex.split(line)
        small = ["model.width=4", "train.windows_per_epoch=2", "wandb.mode=disabled"]
        assert importlib.import_module(module).main([*arguments, *small]) == 0
    assert len(history(tmp_path / "runs" / "currents")) == 12


def test_the_example_without_a_store_runs():
    page = (ROOT / "docs" / "models.md").read_text()
    names = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1], names)
    assert all(parameter.grad is not None for parameter in names["model"].parameters())


def test_the_manuals_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in slugs, (page.name, target, anchor)
