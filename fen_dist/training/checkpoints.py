"""Resumable checkpoints: a safetensors file, and then a marker that holds its checksum."""

import hashlib
import json
import logging

import safetensors.torch

from data_prep.io import files
from data_prep.io.errors import UserError
from data_prep.io.formats import from_tree, require_known_format, to_tree
from fen_dist.training.capturing import Checkpoint
from fen_dist.training.state import Progress

log = logging.getLogger(__name__)

FORMAT = 1
KEEP = 3


class Checkpoints:
    """The checkpoints in one folder, which is a path or an fsspec URL."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def save(self, checkpoint: Checkpoint) -> None:
        """Add a checkpoint. Older ones go only after it is complete."""
        numbers = self._numbers()
        number = numbers[-1] + 1 if numbers else 1
        payload = safetensors.torch.save({k: x.contiguous() for k, x in checkpoint.tensors.items()})
        state = json.dumps({"progress": to_tree(checkpoint.progress), "scaler": checkpoint.scaler})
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
        state = json.loads(marker["state"])
        progress = from_tree(Progress, state["progress"])
        return Checkpoint(safetensors.torch.load(payload), progress, state["scaler"])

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
