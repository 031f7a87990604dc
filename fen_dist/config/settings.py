"""All settings, by section. Each component owns its own."""

from dataclasses import dataclass, field

from data_prep.errors import require
from data_prep.settings import DaskSettings, DataSettings, DescribeSettings
from fen_dist.config.tune_settings import TuneSettings
from fen_dist.evaluation.settings import EvaluateSettings
from fen_dist.forecasting.settings import ForecastSettings
from fen_dist.models.settings import ModelSettings
from fen_dist.reporting.settings import WandbSettings
from fen_dist.solver.settings import SolverSettings
from fen_dist.training.settings import TrainSettings


@dataclass(frozen=True)
class RunSettings:
    """Where results go."""

    dir: str | None = None
    """Path or URL of the run; the same command on the same folder resumes it. Default: a folder
    named after the settings, in `./runs` or, inside a Ray job, in `~/fen_dist/runs`."""

    def __post_init__(self) -> None:
        require(self.dir != "", "run.dir is empty. Name a folder, or leave the key out.")


@dataclass(frozen=True)
class Settings:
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
