"""All settings, by section. Each component owns its own."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from data_prep.io.errors import require
from data_prep.io.roles import Role
from data_prep.settings import DaskSettings, DataSettings, DescribeSettings
from fen_dist.config.tune_settings import TuneSettings
from fen_dist.evaluation.settings import EvaluateSettings
from fen_dist.forecasting.settings import ForecastSettings
from fen_dist.models.settings import ModelSettings, ResolvedModelSettings
from fen_dist.reporting.settings import WandbSettings
from fen_dist.solver.settings import SolverSettings
from fen_dist.training.settings import ResolvedTrainSettings, TrainSettings


@dataclass(frozen=True)
class RunSettings:
    """Where results go."""

    ROLE = Role.OUTPUT

    dir: str | None = None
    """Path or URL of the run; the same command on the same folder resumes it. Default: a folder
    named after the settings, in `./runs` or, inside a Ray job, in `~/fen_dist/runs`."""

    def __post_init__(self) -> None:
        require(self.dir != "", "run.dir is empty. Name a folder, or leave the key out.")


@dataclass(frozen=True)
class Settings:
    """As the user gave them. What is None may be left for a rule to choose."""

    __pydantic_config__: ClassVar = {"extra": "forbid", "allow_inf_nan": False}

    data: DataSettings = field(default_factory=DataSettings)
    dask: DaskSettings = field(default_factory=DaskSettings)
    model: ModelSettings = field(default_factory=ModelSettings)
    solver: SolverSettings = field(default_factory=SolverSettings)
    train: TrainSettings = field(default_factory=TrainSettings)
    run: RunSettings = field(default_factory=RunSettings)
    wandb: WandbSettings = field(default_factory=WandbSettings)
    describe: DescribeSettings = field(default_factory=DescribeSettings)
    tune: TuneSettings = field(default_factory=TuneSettings)
    evaluate: EvaluateSettings = field(default_factory=EvaluateSettings)
    forecast: ForecastSettings = field(default_factory=ForecastSettings)


@dataclass(frozen=True, kw_only=True)
class ResolvedSettings(Settings):
    """With nothing left to choose."""

    model: ResolvedModelSettings
    train: ResolvedTrainSettings


@dataclass(frozen=True)
class Given:
    """What a command's arguments say."""

    values: dict[str, Any]
    """Only the keys that they set, by dotted name."""
    settings: Settings
    """Those values, and the default of every other key."""

    def section(self, name: str) -> dict[str, Any]:
        """Return the values that are set in one section, by their names there."""
        own = {key: value for key, value in self.values.items() if key.startswith(f"{name}.")}
        return {key.partition(".")[2]: value for key, value in own.items()}
