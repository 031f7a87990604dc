"""The experiments on one run, and the files that they leave in its folder."""

import logging
from typing import Any

import numpy as np

from data_prep.records import Level
from fen_dist.config.settings import Given
from fen_dist.forecasting.datasets import dynamics_dataset
from fen_dist.forecasting.exports import export
from fen_dist.forecasting.verifying import Verified, Verifier
from fen_dist.runs.folder import RunFolder
from fen_dist.runs.report import EVALUATED_NODES, EVALUATION, example_of, model_checksum, write_page
from fen_dist.runs.trained import data_of_run, level_for, load_model
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)


def evaluate_run(given: Given, folder: RunFolder) -> dict[str, Any]:
    """Write `evaluation.json`, `dynamics.nc` and `report.html`; return the first's content."""
    wanted, saved = given.settings.evaluate, load_model(given, folder.url)
    data = data_of_run(given, folder)
    level = level_for(saved, data, given.settings.dask)
    if level.fingerprint != folder.read_json("data.json")["fingerprint"]:
        log.warning("This is not the data or the mesh that %s was trained on.", folder.url)

    def windows(level: Level, horizon: int = saved.horizon) -> Windows:
        return Windows.of_split(level, wanted.split, horizon).spaced(wanted.windows)

    # All windows are found first, so that a mistake is told before any long work.
    own, longer = windows(level), windows(level, wanted.horizon or saved.horizon)
    meshes = [windows(level_for(saved, data, given.settings.dask, nodes)) for nodes in wanted.nodes]
    above = given.settings.forecast.above or folder.settings().forecast.above
    results: dict[tuple[str, int], Verified] = {}

    def scored(windows: Windows) -> dict[str, Any]:
        level, horizon = windows.level, windows.horizon
        nodes = round(
            np.mean([len(level.trajectories[n].mesh.points) for n in windows.starts[:, 0]])
        )
        if (key := (level.name, horizon)) not in results:
            log.info("Scoring %d window(s) of %d steps on %d nodes.", len(windows), horizon, nodes)
            results[key] = Verifier(saved, Windows.of_split(level, "train", horizon), above)(
                windows, wanted.split
            )
        found = results[key]
        return {
            "nodes": nodes,
            "horizon": horizon,
            **found.scores,
            "mae_by_window": found.by_window,
        }

    evaluation = {
        "model": saved.model.settings.name,
        "model_sha256": model_checksum(folder),
        "parameters": sum(p.numel() for p in saved.model.parameters()),
        "data": level.fingerprint,
        "split": wanted.split,
        "forecast": scored(own),
        "meshes": [scored(x) for x in meshes],
        "extrapolation": scored(longer) if wanted.horizon else None,
    }
    folder.write_json(EVALUATION, evaluation)
    folder.write_table(EVALUATED_NODES, results[level.name, own.horizon].by_node)
    example = example_of(saved, own)
    if example.dynamics:
        arrays = dynamics_dataset(example.dynamics, example.schema, example.mesh, example.times[0])
        export(arrays, folder / "dynamics.nc")
    write_page(folder, example, evaluation)
    return evaluation
