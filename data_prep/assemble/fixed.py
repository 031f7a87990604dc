"""The rules of `data.fixed`, which say where values are prescribed."""

from typing import Any

import numpy as np

from data_prep.io.errors import require
from data_prep.records import Domain, Schema, regions

BOUNDARY = "boundary"
Rule = str | dict[str, Any]


def _rules(fixed: Any) -> list[tuple[str, Rule]]:
    """A variable may have a list of rules, any of which fixes a node."""
    given = {"all": fixed} if isinstance(fixed, str) else fixed or {}
    rules = [(name, rule) for name, own in given.items() for rule in _as_list(own)]
    for name, rule in rules:
        require(
            rule == BOUNDARY or (isinstance(rule, dict) and rule),
            f"data.fixed.{name}={rule} must be `boundary`, a node field's values such as "
            f"data.fixed.{name}.node_type=[4,6], or a box such as data.fixed.{name}.box=[0,1,0,2].",
        )
    return rules


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _features(name: str, schema: Schema) -> list[int]:
    named = schema.variables if name == "all" else schema.vectors.get(name, [name])
    require(
        set(named) <= set(schema.variables),
        f"data.fixed.{name}: that is not forecast. Choose from all, "
        f"{', '.join([*schema.vectors, *schema.variables])}.",
    )
    return [schema.variables.index(feature) for feature in named]


def fields_needed(fixed: Any, domain: Domain) -> list[str]:
    keys = [key for _, rule in _rules(fixed) if isinstance(rule, dict) for key in rule]
    fields = [key for key in keys if key != "box" and regions.axis_named(domain, key) is None]
    return list(dict.fromkeys(fields))


def on_boundary(schema: Schema) -> np.ndarray:
    """Return (feature,): whether the feature is fixed on the boundary of every mesh."""
    result = np.zeros(len(schema.variables), dtype=bool)
    for name, rule in _rules(schema.reading.get("fixed")):
        result[_features(name, schema)] |= rule == BOUNDARY
    return result


def by_rules(schema: Schema, domain: Domain, fields: dict[str, np.ndarray]) -> np.ndarray:
    """Return (node, feature): the nodes that boxes and node fields fix."""
    result = np.zeros((domain.size, len(schema.variables)), dtype=bool)
    for name, rule in _rules(schema.reading.get("fixed")):
        features = _features(name, schema)
        if isinstance(rule, str):
            continue
        nodes = np.ones(domain.size, dtype=bool)
        for key, wanted in rule.items():
            if key in fields:
                numbers = all(isinstance(value, int | float) for value in _as_list(wanted))
                require(numbers, f"data.fixed.{name}.{key}={wanted} must list numbers.")
                nodes &= np.isin(fields[key], _as_list(wanted))
            else:
                box = wanted if key == "box" else {key: (_as_list(wanted) * 2)[:2]}
                nodes &= regions.inside(domain, box, f"data.fixed.{name}.{key}").ravel()
        require(nodes.any(), f"data.fixed.{name}={rule} matches no node. Check its values.")
        result[:, features] |= nodes[:, None]
    return result
