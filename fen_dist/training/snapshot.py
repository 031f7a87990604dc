"""What a checkpoint holds. Random state is not among it: each step is seeded by its number."""

from torch import Tensor

from data_prep.io.formats import from_tree, to_tree
from fen_dist.training.checkpoints import Checkpoint
from fen_dist.training.state import Progress
from fen_dist.training.step import Stepper


def capture(stepper: Stepper, best: dict[str, Tensor], progress: Progress) -> Checkpoint:
    groups = {"model": stepper.model.state_dict(), "best": best}
    groups |= {f"adam{i}": state for i, state in stepper.optimiser.state_dict()["state"].items()}
    tensors = {f"{name}/{key}": x for name, group in groups.items() for key, x in group.items()}
    return Checkpoint(
        tensors, {"progress": to_tree(progress), "scaler": stepper.scaler.state_dict()}
    )


def restore(checkpoint: Checkpoint, stepper: Stepper) -> tuple[dict[str, Tensor], Progress]:
    """Load the model, optimiser and loss scale; return the best weights and the progress."""
    groups: dict[str, dict[str, Tensor]] = {}
    for path, tensor in checkpoint.tensors.items():
        name, _, key = path.partition("/")
        groups.setdefault(name, {})[key] = tensor.clone()
    stepper.model.load_state_dict(groups.pop("model"))
    best = groups.pop("best", {})
    adam = {int(name.removeprefix("adam")): state for name, state in groups.items()}
    stepper.optimiser.load_state_dict({**stepper.optimiser.state_dict(), "state": adam})
    if checkpoint.state["scaler"]:
        stepper.scaler.load_state_dict(checkpoint.state["scaler"])
    return best, from_tree(Progress, checkpoint.state["progress"])
