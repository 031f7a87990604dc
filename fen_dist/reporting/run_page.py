"""What `report.html` says about a run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fen_dist.reporting import curves, scores
from fen_dist.reporting.example import ExampleForecast
from fen_dist.reporting.maps import Maps
from fen_dist.reporting.page import Animation, Item, Listing, Picture, Section, render_page

Json = Mapping[str, Any]


def run_page(
    title: str,
    example: ExampleForecast,
    history: Sequence[Json],
    metrics: Json | None,
    evaluation: Json | None,
    settings: str,
) -> str:
    """`metrics` or `evaluation` may be missing, but not both."""
    known = evaluation or metrics or {}
    name, units = known["model"], example.schema.units
    split = evaluation["split"] if evaluation else "test"
    own = evaluation["forecast"] if evaluation else known["test"]
    tables = scores.experiment_tables(evaluation) if evaluation else {}

    overview: list[Item] = [tables["forecast"] if tables else scores.closing_table(name, known)]
    overview += [
        scores.feature_table(name, own, units),
        Picture("Error by lead time", curves.error_by_lead(name, own, units)),
    ]
    longer: list[Item] = []
    if evaluation and evaluation["extrapolation"]:
        picture = curves.error_by_lead(name, evaluation["extrapolation"], units)
        longer = [tables["extrapolation"], Picture("Error by lead time", picture)]
    training: list[Item] = [Listing("Settings", settings)]
    if history:
        training.insert(0, Picture("Learning curves", curves.learning_curves(history)))

    maps = Maps(example)
    summary = (
        f"{name}, with {known['parameters']:,} parameters, forecasts "
        f"{', '.join(example.schema.variables)} on {len(example.mesh.points):,} nodes. MAE is "
        "the mean absolute error in the data's own units, summed over the variables."
    )
    sections = [
        Section("Scores", overview),
        Section("Forecast", [_forecast(maps, split)]),
        Section("Learned dynamics", _dynamics(maps)),
        Section("Other meshes", [tables["meshes"]] if "meshes" in tables else []),
        Section("Extrapolation", longer),
        Section("Training", training),
    ]
    return render_page(title, summary, sections)


def _forecast(maps: Maps, split: str) -> Animation:
    example = maps.example
    notes = [f"The middle window of the {split} split. Truth and forecast share their scale."]
    if np.isnan(example.forecast[1:]).all():
        notes.append("This forecast diverged.")
    if len(maps.names) < len(example.schema.variables):
        notes.append(f"Only the first {len(maps.names)} variables are drawn.")
    return Animation(
        f"Forecast {example.label}", *maps.animation(), " ".join([*notes, maps.view.note]).strip()
    )


def _dynamics(maps: Maps) -> list[Item]:
    dynamics = maps.example.dynamics
    if dynamics is None:
        return []
    terms = Picture("The terms of du/dt", maps.terms(dynamics), "At the same start frame.")
    if dynamics.velocity is None:
        return [terms]
    note = (
        "The velocity that carries each variable, at that window's start frame. Data constrains it "
        "only across the variable's contours, and not where the variable is flat."
    )
    return [Picture("Flow field", maps.flow(dynamics), note), terms]
