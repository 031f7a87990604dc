"""Settings to and from YAML. `${...}` is never resolved, so no secret gets in."""

import io
from dataclasses import asdict
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from data_prep.io import files
from data_prep.io.errors import UserError
from data_prep.io.urls import without_secrets
from fen_dist.config.keys import keys
from fen_dist.config.settings import Settings

Tree = dict[str, Any]


def overlay(under: Tree, over: Tree) -> Tree:
    """Merge mappings key by key; anything else, a list too, is replaced whole."""
    both = {k for k in over if isinstance(over[k], dict) and isinstance(under.get(k), dict)}
    return {**under, **over, **{key: overlay(under[key], over[key]) for key in both}}


def nest(key: str, value: Any) -> Tree:
    """Turn a dotted key and its value into a tree."""
    parts = key.split(".")
    if (own := keys().get(".".join(parts[:2]))) and own.about.get("by_name"):
        parts = key.split(".", 2)
    for part in reversed(parts):
        value = {part: value}
    tree: Tree = value
    return tree


def read_tree(url: str) -> Tree:
    """Read a YAML file of settings, at a path or URL."""
    try:
        tree = OmegaConf.to_container(OmegaConf.load(io.BytesIO(files.read(url))), resolve=False)
    except (yaml.YAMLError, OmegaConfBaseException, OSError) as error:
        raise UserError(f"{url} cannot be read as YAML settings: {error}") from None
    if not isinstance(tree, dict):
        raise UserError(f"{url} must hold sections such as `train:`, not a list.")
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


def read_override(text: str) -> Tree:
    """Read `key=value`."""
    key, _, written = text.partition("=")
    if key.startswith("data.units."):  # A unit such as 1e-3 or % is text.
        return nest(key, _unquoted(written))
    try:
        tree: Any = OmegaConf.to_container(OmegaConf.from_dotlist([f"value={written}"]))
        parsed = tree["value"]
        # YAML would turn the variable `no` into False and the folder `007` into 7.
        if key in keys() and _takes_only_text(keys()[key].type) and parsed is not None:
            parsed = (
                yaml.load(written, yaml.BaseLoader)
                if isinstance(parsed, list)
                else _unquoted(written)
            )
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        if key in keys() and _takes_only_text(keys()[key].type) and not written.startswith("["):
            return nest(key, written)
        problem = getattr(error, "problem", error)
        raise UserError(
            f"The value in {text} cannot be read: {problem}. Lists look like [a,b]."
        ) from None
    return nest(key, parsed)


def _takes_only_text(hint: Any) -> bool:
    """Whether a key of this type holds text, or a list of text, and nothing else."""
    if get_origin(hint) is Literal:
        return all(isinstance(choice, str) for choice in get_args(hint))
    if get_origin(hint) is dict:
        return False
    parts = get_args(hint)
    return all(map(_takes_only_text, parts)) if parts else hint in (str, NoneType)


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
