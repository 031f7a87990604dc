"""From a tree of plain values to typed settings, or to one message that names the bad key."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from data_prep.io.errors import UserError, require, suggestion
from fen_dist.config.keys import keys, sections
from fen_dist.config.settings import Settings

_BOUNDS = {"gt": "above {}", "ge": "{} or more", "lt": "below {}", "le": "at most {}"}


def check(tree: dict[str, Any]) -> Settings:
    """Return the settings that a tree of sections describes."""
    tidy = {
        section: {key: _tidy(f"{section}.{key}", value) for key, value in entries.items()}
        if isinstance(entries, dict)
        else entries
        for section, entries in tree.items()
    }
    try:
        return _validator().validate_python(tidy)
    except ValidationError as error:
        raise UserError(_explain(error.errors(), tidy)) from None


def updated(settings: Settings, values: Mapping[str, Any]) -> Settings:
    """Return `settings` with these values, by dotted name, which are checked."""
    tree: dict[str, Any] = {}
    for name, value in values.items():
        section, _, key = name.partition(".")
        tree.setdefault(section, dict(vars(getattr(settings, section))))[key] = value
    changed = check(tree)
    return replace(settings, **{section: getattr(changed, section) for section in tree})


@cache
def _validator() -> TypeAdapter[Settings]:
    return TypeAdapter(Settings)


def _tidy(name: str, value: Any) -> Any:
    """Split `a,b` where a list is wanted, and refuse the booleans that YAML makes of words."""
    if name not in keys():
        return value
    kinds = (keys()[name].type, *get_args(keys()[name].type))
    require(
        not isinstance(value, bool) or bool in kinds,
        f"{name} cannot be {str(value).lower()}. In YAML, put words such as no in quotes.",
    )
    if isinstance(value, dict) and dict[str, str] in kinds:
        return {key: str(text) for key, text in value.items() if text is not None}
    if isinstance(value, str) and list[str] in kinds and str not in kinds:
        return [part.strip() for part in value.split(",")]
    return value


def _explain(errors: list[Any], tree: dict[str, Any]) -> str:
    place, value = errors[0]["loc"][:2], errors[0]["input"]
    name = ".".join(map(str, place))
    if name in sections():
        return f"{name} is a section. Set its keys, as in {name}.KEY=VALUE."
    if name not in keys():
        if len(place) == 1 and isinstance(value, dict) and value:
            name += f".{next(iter(value))}"
        elsewhere = [key for key in keys() if key.partition(".")[2] == name.rpartition(".")[2]]
        hint = f" Did you mean {elsewhere[0]}?" if elsewhere else suggestion(name.lower(), keys())
        return f"{name} is not a setting.{hint} --help lists all keys."
    for bound, limit in errors[0].get("ctx", {}).items():
        if bound in _BOUNDS:
            return f"{name} must be {_BOUNDS[bound].format(f'{limit:,.10g}')}, not {value}."
    wanted = (e["msg"].removeprefix("Input should be ") for e in errors if e["loc"][:2] == place)
    value = tree[place[0]][place[1]]
    return f"{name}={value} is not allowed. It must be {', or '.join(dict.fromkeys(wanted))}."
