"""Trainings and figures of benchmarks, which are kept on disk and so made only once."""

import json
from pathlib import Path

import torch

from fen_dist.cli.locations import located_settings
from fen_dist.forecasting.model_file import FILE_NAME, SavedModel
from fen_dist.ranks import Ranks
from fen_dist.runs.execute import set_up_training, trained_model
from fen_dist.runs.hardware import Hardware
from fen_dist.runs.plan import make_plan, prepare_level


def trained(store, run, settings):
    """Return the model of the folder `run`, trained on one thread and without final scores."""
    torch.set_num_threads(1)
    if not (Path(run) / FILE_NAME).exists():
        located = located_settings(
            [*settings, f"data.store={store}", f"run.dir={run}", "train.clock=cpu"]
        )
        plan = make_plan(located, prepare_level(located), Hardware.here("cpu"))
        plan.record()
        training = set_up_training(plan, Ranks())
        training.run()
        trained_model(plan, training).save(plan.folder / FILE_NAME)
    return SavedModel.load(str(run))


def kept(path, measure, *arguments):
    """Return `measure(*arguments)`, from the JSON file `path` if that exists."""
    if not path.exists():
        path.write_text(json.dumps(measure(*arguments)))
    return json.loads(path.read_text())
