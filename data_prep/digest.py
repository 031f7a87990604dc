"""Short, stable names for contents."""

import hashlib
import json
from typing import Any


def digest(*parts: Any) -> str:
    """Hash JSON-like values, which may hold arrays."""
    text = json.dumps(parts, default=_array, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _array(values: Any) -> list[Any]:
    import numpy as np

    values = np.ascontiguousarray(values)
    return [values.dtype.str, values.shape, hashlib.sha256(values.tobytes()).hexdigest()]
