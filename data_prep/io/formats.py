"""Records to and from JSON, and short, stable names for contents.

A record's fields are its keys in the file. A field that is renamed keeps its key through
`field(metadata={"alias": KEY})`. A key that no field has any more is ignored.
"""

import hashlib
import json
from functools import cache
from typing import Annotated, Any, TypeVar, cast

import numpy as np

from data_prep.io.errors import require

T = TypeVar("T")


class _SavedAsList:
    @staticmethod
    def __get_pydantic_core_schema__(*_: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(lambda x: np.array(x, np.float64))


Floats = Annotated[np.ndarray, _SavedAsList]
"""An array of float64 in a record that is saved."""


def to_tree(record: Any) -> Any:
    """Return the record as the lists, dictionaries and numbers that JSON holds."""
    tree = _adapter(record.__class__).dump_python(record, by_alias=True)
    return json.loads(json.dumps(tree, default=np.ndarray.tolist))


def from_tree(cls: type[T], tree: Any) -> T:
    """Return the record, or raise `ValueError` if the tree is none."""
    return cast(T, _adapter(cast(Any, cls)).validate_python(tree))


def require_known_format(found: int, newest: int, what: str) -> None:
    require(
        found <= newest,
        f"{what} has format {found}, from a newer fen_dist; this one reads up to {newest}. "
        "Upgrade it.",
    )


@cache
def _adapter(cls: Any) -> Any:
    from pydantic import TypeAdapter  # A bare GPU host has none, and saves no record.

    return TypeAdapter(cls)


def digest(*parts: Any) -> str:
    """Hash JSON-like values, which may hold arrays."""
    text = json.dumps(parts, default=_array, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _array(values: Any) -> list[Any]:
    values = np.ascontiguousarray(values)
    return [values.dtype.str, values.shape, hashlib.sha256(values.tobytes()).hexdigest()]
