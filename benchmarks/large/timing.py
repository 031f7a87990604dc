"""Train in this process, and print what was measured as JSON. The other jobs start it.

python -m benchmarks.large.timing STEPS [key=value ...]
"""

import json
import sys
import tempfile
import time
from contextlib import suppress

import psutil

from fen_dist.cli.locations import located_settings
from fen_dist.evaluation.references import Persistence
from fen_dist.evaluation.scoring import score
from fen_dist.ranks import Ranks
from fen_dist.runs.execute import set_up_training
from fen_dist.runs.hardware import use_this_machine
from fen_dist.runs.plan import make_plan, prepare_level
from fen_dist.training.events import Callback, StepEvent


class _Enough(Exception):
    pass


class _Clock(Callback):
    """Notes when each step ends. With a number of `steps`, it stops after those."""

    def __init__(self, steps: int) -> None:
        self.steps, self.ends = steps, list[float]()

    def on_step(self, event: StepEvent) -> None:
        self.ends.append(time.time())
        if len(self.ends) == self.steps:
            raise _Enough


def measure(steps: int, arguments: list[str], folder: str) -> dict[str, float]:
    settings = located_settings([*arguments, f"run.dir={folder}"])
    plan = make_plan(settings, prepare_level(settings), use_this_machine(settings.train))
    clock, loading = _Clock(steps), []
    training = set_up_training(plan, Ranks(), [clock])
    read = training.loader.read

    def timed_read(windows):
        before = time.thread_time()
        examples = read(windows)
        loading.append(time.thread_time() - before)
        return examples

    training.loader.read = timed_read
    with suppress(_Enough):
        training.run()
    count = len(clock.ends) - 1
    found = {
        "first step": clock.ends[0] - psutil.Process().create_time(),
        "step": (clock.ends[-1] - clock.ends[0]) / max(count, 1),
        "loading": sum(loading[1 : count + 1]) / max(count, 1),
    }
    if not steps:
        both = {"model": training.model.eval(), "same": Persistence(training.loader.scaling)}
        scores = score(both, training.val.spaced(48), training.loader, Ranks())
        found["whole-mesh validation"] = scores["model"].errors.mae / scores["same"].errors.mae
        found["seconds"] = training.progress.seconds
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(int(sys.argv[1]), sys.argv[2:], scratch)))
