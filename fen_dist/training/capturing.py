"""The state of a training as a checkpoint, and back."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from fen_dist.training.state import Progress
from fen_dist.training.step import Stepper


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, Tensor]
    progress: Progress
    scaler: dict[str, Any]
    """The state of fp16's loss scale."""


def capture(stepper: Stepper, best: dict[str, Tensor], progress: Progress) -> Checkpoint:
    """Random state is left out, since each step is seeded by its number."""
    groups = {"model": stepper.model.state_dict(), "best": best}
    groups["average"] = {str(i): mean for i, mean in enumerate(stepper.average.means)}
    groups |= {f"adam{i}": state for i, state in stepper.optimiser.state_dict()["state"].items()}
    tensors = {f"{name}/{key}": x for name, group in groups.items() for key, x in group.items()}
    return Checkpoint(tensors, progress, stepper.scaler.state_dict())


def restore(checkpoint: Checkpoint, stepper: Stepper) -> tuple[dict[str, Tensor], Progress]:
    """Load the model, optimiser and loss scale; return the best weights and the progress."""
    groups: dict[str, dict[str, Tensor]] = {}
    for path, tensor in checkpoint.tensors.items():
        name, _, key = path.partition("/")
        groups.setdefault(name, {})[key] = tensor.clone()
    stepper.model.load_state_dict(groups.pop("model"))
    best = groups.pop("best", {})
    for number, mean in groups.pop("average", {}).items():
        stepper.average.means[int(number)].copy_(mean)
    adam = {int(name.removeprefix("adam")): state for name, state in groups.items()}
    stepper.optimiser.load_state_dict({**stepper.optimiser.state_dict(), "state": adam})
    if checkpoint.scaler:
        stepper.scaler.load_state_dict(checkpoint.scaler)
    return best, checkpoint.progress
