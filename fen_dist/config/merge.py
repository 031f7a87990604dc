"""From a command's arguments to a tree of settings, and from settings to YAML."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from data_prep import files
from data_prep.errors import UserError, require
from data_prep.locations import without_secrets
from data_prep.readers import reader_of
from fen_dist.config.checking import suggestion, takes_only_text
from fen_dist.config.keys import keys
from fen_dist.config.presets import presets
from fen_dist.config.settings import Settings

Tree = dict[str, Any]


def merge(arguments: Sequence[str]) -> Tree:
    """Return what presets and files set, from left to right, and then the `key=value` overrides.

    `${...}` is never resolved, so no secret gets in.
    """
    overrides = [x for x in arguments if "=" in x and not Path(x).is_file()]
    layers = [read_tree(_locate(x)) for x in arguments if x not in overrides]
    layers += [_override(text) for text in overrides]
    merged: Tree = {}
    for layer in layers:
        merged = overlay(merged, layer)
    return merged


def overlay(under: Tree, over: Tree) -> Tree:
    """Merge mappings key by key; anything else, a list too, is replaced whole."""
    both = {k for k in over if isinstance(over[k], dict) and isinstance(under.get(k), dict)}
    return {**under, **over, **{key: overlay(under[key], over[key]) for key in both}}


def nest(key: str, value: Any) -> Tree:
    """Turn a dotted key and its value into a tree."""
    for part in reversed(key.split(".")):
        value = {part: value}
    tree: Tree = value
    return tree


def read_tree(url: str) -> Tree:
    """Read a YAML file of settings, at a path or URL."""
    try:
        tree = OmegaConf.to_container(OmegaConf.load(io.BytesIO(files.read(url))), resolve=False)
    except (yaml.YAMLError, OmegaConfBaseException, OSError) as error:
        raise UserError(f"{url} cannot be read as YAML settings: {error}") from None
    require(isinstance(tree, dict), f"{url} must hold sections such as `train:`, not a list.")
    assert isinstance(tree, dict)
    merged: Tree = {}
    for key, value in tree.items():
        # A heading with nothing under it sets nothing.
        merged = overlay(
            merged, nest(str(key), {} if value is None and "." not in str(key) else value)
        )
    return merged


def to_yaml(settings: Settings) -> str:
    """Every setting, without the passwords and signatures that URLs may hold."""
    tree = without_secrets(asdict(settings))
    if tree["data"]["source"] != settings.data.source:
        tree["data"]["source"] = None  # It cannot be read without them; the store stands for it.
    return OmegaConf.to_yaml(tree)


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
        f"{suggestion(name, [*presets(), *keys()])} The presets are: {', '.join(presets())}.",
    )
    return name


def _override(text: str) -> Tree:
    key, _, written = text.partition("=")
    try:
        value = OmegaConf.to_container(OmegaConf.from_dotlist([f"value={written}"]), resolve=False)
        assert isinstance(value, dict)
        parsed = value["value"]
        # YAML would turn the variable `no` into False and the folder `007` into 7.
        if key in keys() and takes_only_text(keys()[key].type) and parsed is not None:
            parsed = (
                yaml.load(written, yaml.BaseLoader)
                if isinstance(parsed, list)
                else _unquoted(written)
            )
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        if key in keys() and takes_only_text(keys()[key].type) and not written.startswith("["):
            return nest(key, written)
        problem = getattr(error, "problem", error)
        raise UserError(
            f"The value in {text} cannot be read: {problem}. Lists look like [a,b]."
        ) from None
    return nest(key, parsed)


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
