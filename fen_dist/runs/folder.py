"""The files of a run folder."""

import json
import logging
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

from data_prep.io import files
from data_prep.io.errors import require
from data_prep.io.formats import require_known_format
from data_prep.io.roles import upgrade_section
from fen_dist.config.checking import check
from fen_dist.config.keys import keys, sections
from fen_dist.config.settings import Settings
from fen_dist.config.yaml_files import Tree, read_tree, to_yaml
from fen_dist.spreadsheet import as_text
from fen_dist.training.events import Callback, StepEvent
from fen_dist.training.state import Progress

if TYPE_CHECKING:
    import pandas as pd

_warn_once = cache(logging.getLogger(__name__).warning)

FORMAT = 2
SETTINGS_FILES = ("config.yaml", "best.yaml", "cheapest.yaml")
NODE_SCORES = "node_scores.csv"
OUTPUTS = {
    "config.yaml", "history.jsonl", "metrics.json", "model.safetensors", "report.html",
    "checkpoints", "trials.csv", "best.yaml", NODE_SCORES,
}  # fmt: skip


@dataclass(frozen=True)
class RunFolder:
    url: str

    def __truediv__(self, name: str) -> str:
        return f"{self.url}/{name}"

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def has(self, name: str) -> bool:
        return files.exists(self / name)

    def has_run(self) -> bool:
        """Whether a run or a sweep has begun here."""
        return self.has("data.json") and self.has("config.yaml")

    def settings(self) -> Settings:
        """Return the recorded settings. A store inside the folder moves with it."""
        require(self.has_run(), f"{self.url} has no config.yaml, so its run is not known.")
        settings = check(read_settings_file(self / "config.yaml"))
        store, inside = settings.data.store, self / "data.zarr"
        if self.has("data.zarr/manifest.json") and (
            store == f"{settings.run.dir}/data.zarr" or not files.exists(f"{store}/manifest.json")
        ):
            return replace(settings, data=replace(settings.data, store=inside))
        return settings

    def require_ours(self) -> None:
        """Refuse a folder in which a run would replace files that no run wrote."""
        found = set(files.names(self.url))
        foreign = sorted(found & OUTPUTS) if "data.json" not in found else []
        require(
            not foreign,
            f"run.dir={self.url} holds no run, but one would replace its {', '.join(foreign)}. "
            "Choose another run.dir.",
        )

    def record(
        self, settings: Settings, level: str, fingerprint: str, shares: list[float] | None = None
    ) -> None:
        """Begin or continue a run or a sweep on the level with this name and fingerprint.

        `shares` are the splits' shares of the frames. Those of the run's beginning are kept.
        """
        data = {"format": FORMAT, "level": level, "fingerprint": fingerprint}
        shares = (self.has("data.json") and self.read_json("data.json").get("shares")) or shares
        self.write_json("data.json", {**data, "shares": shares} if shares else data)
        files.write(self / "config.yaml", to_yaml(settings))

    def read_json(self, name: str) -> Any:
        return json.loads(files.read(self / name))

    def write_json(self, name: str, content: Any) -> None:
        files.write(self / name, json.dumps(content, indent=2, allow_nan=False) + "\n")

    def write_table(self, name: str, table: "pd.DataFrame") -> None:
        inert = table.apply(lambda x: x if x.dtype.kind == "f" else x.map(as_text))
        files.write(self / name, inert.rename(columns=as_text).to_csv(index=False))

    def history(self) -> list[dict[str, Any]]:
        text = files.read(self / "history.jsonl") if self.has("history.jsonl") else b""
        return [json.loads(line) for line in text.splitlines()]


def read_settings_file(url: str) -> Tree:
    """Read a YAML file. One that a run or a sweep wrote, in any release, is upgraded."""
    parent, _, name = url.rpartition("/")
    tree, folder = read_tree(url), RunFolder(parent or ".")
    if name not in SETTINGS_FILES or not folder.has("data.json"):
        return tree
    require_known_format(folder.read_json("data.json").get("format", 1), FORMAT, folder.url)
    saved = {section: entries for section, entries in tree.items() if isinstance(entries, dict)}
    for key in (f"{section}.{key}" for section, entries in saved.items() for key in entries):
        if key not in keys():
            _warn_once(f"{url} holds {key}, which is no setting now and is ignored.")
    return {name: upgrade_section(cls, saved.get(name, {})) for name, cls in sections().items()}


@dataclass
class HistoryWriter(Callback):
    """Keeps the folder's files true to the checkpoints: `history.jsonl` has each epoch once."""

    folder: RunFolder
    has_stepped: bool = False

    def on_start(self, progress: Progress) -> None:
        for name in files.names(self.folder.url):
            if name.endswith(files.PARTIAL):
                files.remove(self.folder / name)
        self._write(progress)

    def on_step(self, event: StepEvent) -> None:
        # A finished run that trains on is unfinished again. Its model stays until it is replaced.
        if not self.has_stepped:
            self.has_stepped = True
            for name in ("report.html", "metrics.json", NODE_SCORES):
                files.remove(self.folder / name)

    def on_epoch(self, record: dict[str, Any], progress: Progress) -> None:
        self._write(progress)

    def _write(self, progress: Progress) -> None:
        lines = (json.dumps(record) + "\n" for record in progress.history)
        files.write(self.folder / "history.jsonl", "".join(lines))
