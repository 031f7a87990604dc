"""All settings, by section. Each component owns its own."""

from dataclasses import dataclass, field

from data_prep.errors import require
from data_prep.settings import DaskSettings, DataSettings
from fen_dist.models.settings import ModelSettings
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
