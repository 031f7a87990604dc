"""The files of a run folder."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from data_prep import files
from data_prep.errors import require
from fen_dist.config.checking import check
from fen_dist.config.merge import read_tree, to_yaml
from fen_dist.config.settings import Settings
from fen_dist.training.events import Callback, StepEvent
from fen_dist.training.state import Progress

OUTPUTS = {
    "config.yaml", "history.jsonl", "metrics.json", "model.safetensors", "report.html",
    "checkpoints", "trials.csv", "best.yaml",
}  # fmt: skip


@dataclass(frozen=True)
class RunFolder:
    url: str

    def __truediv__(self, name: str) -> str:
        return f"{self.url}/{name}"

    def settings(self) -> Settings | None:
        """The recorded settings, or None if no run has begun here."""
        return (
            check(read_tree(self / "config.yaml")) if files.exists(self / "config.yaml") else None
        )

    def require_ours(self) -> None:
        """Refuse a folder in which a run would replace files that no run wrote."""
        found = set(files.names(self.url))
        foreign = sorted(found & OUTPUTS) if "data.json" not in found else []
        require(
            not foreign,
            f"run.dir={self.url} holds no run, but one would replace its {', '.join(foreign)}. "
            "Choose another run.dir.",
        )

    def write_settings(self, settings: Settings) -> None:
        files.write(self / "config.yaml", to_yaml(settings))

    def read_json(self, name: str) -> Any:
        return json.loads(files.read(self / name))

    def write_json(self, name: str, content: Any) -> None:
        files.write(self / name, json.dumps(content, indent=2, allow_nan=False) + "\n")

    def history(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in files.read(self / "history.jsonl").splitlines()]


@dataclass
class HistoryWriter(Callback):
    """Keeps the folder's files true to the checkpoints: `history.jsonl` has each epoch once."""

    folder: RunFolder
    moved_on: bool = False

    def on_start(self, progress: Progress) -> None:
        for name in files.names(self.folder.url):
            if name.endswith(files.PARTIAL):
                files.remove(self.folder / name)
        self._write(progress)

    def on_step(self, event: StepEvent) -> None:
        # A finished run that trains on is unfinished again. Its model stays until it is replaced.
        if not self.moved_on:
            self.moved_on = True
            for name in ("report.html", "metrics.json"):
                files.remove(self.folder / name)

    def on_epoch(self, record: dict[str, Any], progress: Progress) -> None:
        self._write(progress)

    def _write(self, progress: Progress) -> None:
        lines = (json.dumps(record) + "\n" for record in progress.history)
        files.write(self.folder / "history.jsonl", "".join(lines))
