"""Raw files to Zarr stores of pre-triangulated meshes."""

import importlib
from typing import Any

_HOMES = {
    "DataSettings": "settings",
    "describe": "store.summary",
    "from_arrays": "convert.from_python",
    "from_xarray": "convert.from_python",
    "prepare": "convert.pipeline",
    "to_dataset": "convert.from_python",
}
__all__ = ["DataSettings", "describe", "from_arrays", "from_xarray", "prepare", "to_dataset"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that reading the settings stays quick."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
