"""Forecast with the model of `run.dir`, or a model file, into `forecast.output`.

It starts from the run's store, or from raw files. With no arguments it takes the run that
`python -m fen_dist.train` made.

Examples:
  python -m fen_dist.forecast run.dir=runs/currents forecast.steps=20 forecast.output=out.nc
  python -m fen_dist.forecast forecast.model=model.safetensors forecast.source=newest/
  python -m fen_dist.forecast run.dir=runs/air forecast.starts=test forecast.above.pm10=[50]
  python -m fen_dist.forecast run.dir=runs/currents forecast.start=2002-11-02 \\
      forecast.times=[0.5,1,2002-11-09] forecast.at=source forecast.output=out.zarr
"""

import sys
from collections.abc import Sequence
from typing import Any

from data_prep.io.errors import require
from fen_dist.cli.arguments import read_arguments
from fen_dist.cli.command import run_command
from fen_dist.cli.locations import run_folder
from fen_dist.runs.paths import absolute
from fen_dist.training.failures import TrainingFailed


def forecast(arguments: Sequence[str]) -> None:
    given = read_arguments(arguments)
    settings, wanted = given.settings, given.settings.forecast
    source = wanted.source or (settings.data.source if wanted.model else None)
    require(
        not wanted.model or source or settings.run.dir or settings.data.store,
        "A model file holds no frames to start from. Set forecast.source to raw files, or "
        "data.store to a store.",
    )
    folder = None if wanted.model and not settings.run.dir else run_folder(arguments)
    default = folder / "forecast.nc" if folder else "forecast.nc"
    output = absolute("forecast.output", wanted.output or default)
    sources = [source] if isinstance(source, str) else list(source or ())
    for name in sources:
        require(
            absolute("forecast.source", name, output=False) != output,
            f"forecast.output={output} would replace its own source. Choose another name.",
        )

    # Imported only now, so that --help and a mistyped key answer at once.
    from fen_dist.forecasting.forecaster import Forecaster
    from fen_dist.runs.trained import data_of_run, level_for, load_model
    from fen_dist.solver.runge_kutta import SolverFailure

    forecaster = Forecaster(load_model(given, wanted.model or str(folder and folder.url)))
    data: Any = [*sources, *filter(None, [settings.data.station_table])]
    if not source:
        stored = data_of_run(given, folder) if folder else settings.data
        data = level_for(forecaster.saved, stored, settings.dask, wanted.nodes)
    try:
        asked = {
            k: x for k, x in vars(wanted).items() if k not in ("model", "source", "nodes", "output")
        }
        result = forecaster.forecast(data, nodes=wanted.nodes if source else None, **asked)
    except SolverFailure as failure:
        raise TrainingFailed(str(failure)) from None
    forecaster.write(result, output)
    print(f"The forecast is in {output}")


def main(arguments: Sequence[str] | None = None) -> int:
    return run_command("forecast", __doc__, ["run", "forecast"], forecast, arguments)


if __name__ == "__main__":
    sys.exit(main())
