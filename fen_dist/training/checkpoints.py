"""Resumable checkpoints: a safetensors file, and then a marker that holds its checksum."""

import hashlib
import json
import logging
from dataclasses import dataclass
from typing import Any

import safetensors.torch
from torch import Tensor

from data_prep.io import files
from data_prep.io.errors import UserError
from data_prep.io.formats import from_tree, require_known_format, to_tree
from fen_dist.training.state import Progress
from fen_dist.training.step import Stepper

log = logging.getLogger(__name__)

FORMAT = 1
KEEP = 3


@dataclass(frozen=True)
class Checkpoint:
    tensors: dict[str, Tensor]
    state: dict[str, Any]
    """Everything else, as JSON."""


class Checkpoints:
    """The checkpoints in one folder, which is a path or an fsspec URL."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def save(self, checkpoint: Checkpoint) -> None:
        """Add a checkpoint. Older ones go only after it is complete."""
        numbers = self._numbers()
        number = numbers[-1] + 1 if numbers else 1
        payload = safetensors.torch.save({k: x.contiguous() for k, x in checkpoint.tensors.items()})
        state = json.dumps(checkpoint.state)
        files.write(self._url(number, "safetensors"), payload)
        marker = {"format": FORMAT, "sha256": _digest(payload, state), "state": state}
        files.write(self._url(number, "json"), json.dumps(marker))
        self._prune([*numbers, number][-KEEP:])

    def count(self) -> int:
        """How many were ever completed."""
        return max(self._numbers(), default=0)

    def newest(self) -> Checkpoint | None:
        """The newest checkpoint that is whole, or None if none was ever completed."""
        numbers = self._numbers()
        for number in reversed(numbers):
            try:
                return self._load(number)
            except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
                url = self._url(number, "safetensors")
                log.warning("Checkpoint %s is damaged (%s); trying the one before.", url, error)
        if numbers:
            raise UserError(
                f"Every checkpoint in {self.folder} is damaged. Restore the folder from a backup, "
                "or start again in another run.dir."
            )
        return None

    def _load(self, number: int) -> Checkpoint:
        marker = json.loads(files.read(self._url(number, "json")))
        require_known_format(marker["format"], FORMAT, self._url(number, "json"))
        payload = files.read(self._url(number, "safetensors"))
        if _digest(payload, marker["state"]) != marker["sha256"]:
            raise ValueError("its checksum does not match")
        return Checkpoint(safetensors.torch.load(payload), json.loads(marker["state"]))

    def _url(self, number: int, suffix: str) -> str:
        return f"{self.folder}/{number:08d}.{suffix}"

    def _numbers(self) -> list[int]:
        stems = (name.removesuffix(".json") for name in files.names(self.folder))
        return sorted(int(stem) for stem in stems if stem.isdigit())

    def _prune(self, keep: list[int]) -> None:
        # In sorted order a marker goes before its tensors, so no marker is left without them.
        for name in files.names(self.folder):
            stem = name.partition(".")[0]
            if name.endswith(files.PARTIAL) or (stem.isdigit() and int(stem) not in keep):
                files.remove(f"{self.folder}/{name}")


def _digest(payload: bytes, state: str) -> str:
    return hashlib.sha256(payload + state.encode()).hexdigest()


def capture(stepper: Stepper, best: dict[str, Tensor], progress: Progress) -> Checkpoint:
    """Random state is left out, since each step is seeded by its number."""
    groups = {"model": stepper.model.state_dict(), "best": best}
    groups["average"] = {str(i): mean for i, mean in enumerate(stepper.average.means)}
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
    for number, mean in groups.pop("average", {}).items():
        stepper.average.means[int(number)].copy_(mean)
    adam = {int(name.removeprefix("adam")): state for name, state in groups.items()}
    stepper.optimiser.load_state_dict({**stepper.optimiser.state_dict(), "state": adam})
    if checkpoint.state["scaler"]:
        stepper.scaler.load_state_dict(checkpoint.state["scaler"])
    return best, from_tree(Progress, checkpoint.state["progress"])
