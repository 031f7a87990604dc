"""From a command's arguments to the settings that they give."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from data_prep.io.errors import require, suggestion
from data_prep.io.file_kinds import reader_of
from fen_dist.config.checking import check
from fen_dist.config.keys import flatten, keys
from fen_dist.config.settings import Given
from fen_dist.config.yaml_files import Tree, overlay, read_override
from fen_dist.runs.folder import read_settings_file

Argument = str | Tree
"""A preset, a file or a `key=value` override; or, from Python, what a file would hold."""


def read_arguments(arguments: Sequence[Argument]) -> Given:
    """Merge presets and files from left to right, and then the `key=value` overrides."""
    overrides = [x for x in arguments if isinstance(x, str) and "=" in x and not Path(x).is_file()]
    others = (x for x in arguments if x not in overrides)
    layers = [read_settings_file(_locate(x)) if isinstance(x, str) else x for x in others]
    tree: Tree = reduce(overlay, [*layers, *map(read_override, overrides)], {})
    settings = check(tree)
    named = {f"{section}.{key}" for section, entries in tree.items() for key in entries}
    return Given({k: v for k, v in flatten(settings).items() if k in named}, settings)


def _locate(name: str) -> str:
    if name in presets():
        return str(presets()[name])
    path = Path(name).expanduser()
    require(
        not path.is_dir() and not reader_of(name.partition("?")[0].rstrip("/")),
        f"{name} is not a file of settings. Name raw files with data.source={name}, a store with "
        "data.store, and a run with run.dir.",
    )
    require(
        "://" in name or path.is_file(),
        f"{name} is not a preset, a file or a key=value override."
        f"{suggestion(name.lower(), [*presets(), *keys()])} "
        f"The presets are: {', '.join(presets())}.",
    )
    return name


def presets() -> dict[str, Path]:
    """Each preset's file, by name. A wheel holds them in the package, a checkout beside it."""
    package = Path(__file__).resolve().parents[1]
    folders = (package / "configs", package.parent / "configs")
    folder = next(folder for folder in folders if folder.is_dir())
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def summary(preset: Path) -> str:
    """The comment on its first line."""
    return preset.read_text(encoding="utf-8").partition("\n")[0].lstrip("# ")
