"""`report.html`, from the files of a run folder."""

import hashlib
import io
import logging
from dataclasses import replace
from typing import Any

import pandas as pd

from data_prep.io import files
from data_prep.store import StoredSources, open_level
from fen_dist.forecasting.model_file import FILE_NAME, SavedModel
from fen_dist.forecasting.source import Source
from fen_dist.reporting.example import ExampleForecast
from fen_dist.reporting.run_page import run_page
from fen_dist.runs.folder import NODE_SCORES, RunFolder
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)

EVALUATION, EVALUATED_NODES = "evaluation.json", "evaluation_node_scores.csv"


def model_checksum(folder: RunFolder) -> str:
    return hashlib.sha256(files.read(folder / FILE_NAME)).hexdigest()


def page_url(folder: RunFolder) -> str:
    """A sweep's folder holds its winner's model, but `report.html` there is about the sweep."""
    return folder / ("evaluation.html" if folder.has("sweep.json") else "report.html")


def write_report(folder: RunFolder, terms: list[str]) -> None:
    """Report on a finished run, with its last evaluation if that is of this model and data."""
    settings, data = folder.settings(), folder.read_json("data.json")
    saved = SavedModel.load(folder.url, terms)
    level = open_level(str(settings.data.store), data["level"])
    evaluation = folder.read_json(EVALUATION) if folder.has(EVALUATION) else None
    current = {"model_sha256": model_checksum(folder), "data": level.fingerprint, "split": "test"}
    if evaluation and any(evaluation[key] != value for key, value in current.items()):
        evaluation = None
    write_page(
        folder, example_of(saved, Windows.of_split(level, "test", saved.horizon)), evaluation
    )


def example_of(saved: SavedModel, windows: Windows) -> ExampleForecast:
    example = ExampleForecast.of(saved.model, saved.loader(), windows, saved.uncertainty)
    source = Source.in_store(StoredSources(windows.level), windows.middle[0])
    if source.domain.kind != "stations":
        return example
    names = source.nodes_of(example.mesh, example.schema).labels
    return replace(example, stations=names or ("",) * len(example.mesh.points))


def write_page(
    folder: RunFolder, example: ExampleForecast, evaluation: dict[str, Any] | None
) -> None:
    log.info("Drawing the report.")
    metrics = folder.read_json("metrics.json") if folder.has("metrics.json") else None
    settings = files.read(folder / "config.yaml").decode()
    by_node = pd.read_csv(
        io.BytesIO(files.read(folder / (EVALUATED_NODES if evaluation else NODE_SCORES)))
    )
    page = run_page(folder.name, example, folder.history(), metrics, evaluation, by_node, settings)
    files.write(page_url(folder), page)
