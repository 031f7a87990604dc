"""What a run takes from its record when it resumes, and which changes it refuses."""

import logging
from dataclasses import replace
from typing import Any

from data_prep.io.errors import require
from data_prep.io.roles import Role
from data_prep.records import Level
from fen_dist.config.checking import updated
from fen_dist.config.keys import flatten, keys
from fen_dist.config.settings import Settings
from fen_dist.runs.folder import RunFolder
from fen_dist.training.recipes import optimiser_recipe

log = logging.getLogger(__name__)


def with_recorded_choices(settings: Settings, recorded: Settings) -> Settings:
    """Let what a rule chose when the run began stand, on any machine and in any later release."""
    now, before = flatten(settings), flatten(recorded)
    unset = [k for k, key in keys().items() if key.about.get("automatic") and now[k] == key.default]
    if settings.model.name != recorded.model.name:
        unset = [key for key in unset if not key.startswith("model.")]
    return updated(settings, {key: before[key] for key in unset})


def identity(settings: Settings, roles: Role = Role.RUN_IDENTITY) -> dict[str, Any]:
    """Return the settings that decide a model. The level's fingerprint speaks for the data."""
    train = settings.train
    train = replace(train, **optimiser_recipe(train, settings.model.name))
    return flatten(replace(settings, model=settings.model.resolved(), train=train), roles)


def changes(now: dict[str, Any], before: dict[str, Any]) -> dict[str, str]:
    """Return a phrase for each key whose value differs."""
    return {k: f"{k} (was {before[k]}, now {now[k]})" for k in now if now[k] != before[k]}


def require_same_data(folder: RunFolder, level: Level, what: str) -> None:
    before = folder.read_json("data.json")
    require(
        before["fingerprint"] == level.fingerprint,
        f"{folder.url} holds a {what} on other data: the mesh {before['level']} of "
        f"{folder.settings().data.store}, not {level.name} of {level.store}. Check data.source, "
        "data.store, data.variables, data.split and data.nodes, or choose another run.dir.",
    )


def require_same_run(settings: Settings, recorded: Settings, *, finished: bool) -> None:
    """Refuse settings that would make `run.dir` a mixture of two runs."""
    changed = changes(identity(settings), identity(recorded))
    refused = [text for key, text in changed.items() if finished or keys()[key].role != Role.RESCUE]
    require(
        not refused,
        f"{settings.run.dir} holds a run with other settings: {', '.join(refused)}. "
        "Choose another run.dir; train.init_from starts it from this run's weights.",
    )
    if changed:
        log.warning("Resuming with other settings: %s.", ", ".join(changed.values()))
