"""What `report.html` says about a run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fen_dist.evaluation.verdict import IN_A_DAY, REFERENCES
from fen_dist.reporting import curves, scores
from fen_dist.reporting.example import ExampleForecast
from fen_dist.reporting.maps import Maps
from fen_dist.reporting.page import Animation, Item, Listing, Picture, Section, render_page
from fen_dist.reporting.series import time_series
from fen_dist.reporting.views import StationMap

Json = Mapping[str, Any]


def run_page(
    title: str,
    example: ExampleForecast,
    history: Sequence[Json],
    metrics: Json | None,
    evaluation: Json | None,
    by_node: pd.DataFrame,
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
    chances: list[Item] = []
    if own.get("coverage_90") is not None:
        note = "Reliable probabilities lie on the diagonal. Larger dots stand for more forecasts."
        chances = [
            Picture(
                "Coverage, Brier scores and reliability", curves.probability_curves(name, own), note
            )
        ]
        chances += [scores.threshold_table(name, own)] if own["thresholds"] else []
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
        Section("Forecast", _forecast(maps, split, own["lead_unit"])),
        Section("Scores", [*overview, _skill(maps, by_node, own)]),
        Section("Uncertainty", chances),
        Section("Learned dynamics", _dynamics(maps)),
        Section("Other meshes", [tables["meshes"]] if "meshes" in tables else []),
        Section("Extrapolation", longer),
        Section("Training", training),
    ]
    return render_page(title, summary, sections, own["verdict"])


def _skill(maps: Maps, by_node: pd.DataFrame, own: Json) -> Picture:
    features = len(maps.example.schema.variables)
    errors = by_node.iloc[:, -3 * features :].to_numpy(float).reshape(-1, features, 3)
    note = f"Skill is how far the MAE lies below that of {REFERENCES[own['best_reference']]}."
    return Picture("Skill by place", maps.skill(errors), f"{note} {maps.view.note}".strip())


def _forecast(maps: Maps, split: str, unit: str) -> list[Item]:
    example = maps.example
    clock = IN_A_DAY[unit] if example.schema.calendar else 1, unit
    notes = [f"The middle window of the {split} split. Truth and forecast share their scale."]
    if np.isnan(example.forecast[1:]).all():
        notes.append("This forecast diverged.")
    if len(maps.names) < len(example.schema.variables):
        notes.append(f"Only the first {len(maps.names)} variables are drawn.")
    if isinstance(maps.view, StationMap):
        notes.append("A hollow marker has no reading.")
    note = " ".join([*notes, maps.view.note]).strip()
    return [
        Animation(f"Forecast {example.label}", *maps.animation(*clock), note),
        Picture("The same forecast at a few places", time_series(example, *clock)),
    ]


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
