"""`report.html`, from the files of a run folder."""

import hashlib
import logging
from typing import Any

from data_prep.io import files
from data_prep.store import open_level
from fen_dist.forecasting.model_file import FILE_NAME, SavedModel
from fen_dist.reporting.example import ExampleForecast
from fen_dist.reporting.run_page import run_page
from fen_dist.runs.folder import RunFolder
from fen_dist.windows.splits import Windows

log = logging.getLogger(__name__)

EVALUATION = "evaluation.json"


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
    example = ExampleForecast.of(
        saved.model, saved.loader(), Windows.of_split(level, "test", saved.horizon)
    )
    write_page(folder, example, evaluation)


def write_page(
    folder: RunFolder, example: ExampleForecast, evaluation: dict[str, Any] | None
) -> None:
    log.info("Drawing the report.")
    metrics = folder.read_json("metrics.json") if folder.has("metrics.json") else None
    settings = files.read(folder / "config.yaml").decode()
    page = run_page(folder.name, example, folder.history(), metrics, evaluation, settings)
    files.write(page_url(folder), page)
