"""Print docs/reference.md, from the docstrings of the public Python functions."""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any

import data_prep
import fen_dist
from fen_dist.forecasting.forecaster import Forecaster

PUBLIC = {
    "fen_dist": (fen_dist, ["fit", "load"]),
    "forecaster": (Forecaster, ["forecast", "evaluate", "dynamics", "write"]),
    "data_prep": (data_prep, ["prepare", "from_xarray", "from_arrays", "to_dataset", "describe"]),
}


def reference_page() -> str:
    parts = [
        "# Python reference",
        "`make docs` generates this page from the docstrings. [From Python](python.md) is a tour.",
    ]
    for prefix, (owner, names) in PUBLIC.items():
        for name in names:
            function = getattr(owner, name)
            parts += [f"## `{prefix}.{name}`", f"`{name}{_signature(function)}`"]
            parts += map(_markdown, (inspect.getdoc(function) or "").split("\n\n"))
    return "\n\n".join(parts) + "\n"


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature(
        [x.replace(annotation=x.empty) for x in parameters if x.name != "self"]
    )


def _markdown(paragraph: str) -> str:
    heading, _, body = paragraph.partition("\n")
    body = textwrap.dedent(body)
    if heading == "Example:":
        return f"```python\n{body}\n```"
    if heading not in ("Args:", "Raises:"):
        return paragraph
    entries = (entry.split(": ", 1) for entry in re.sub(r"\n +", " ", body).splitlines())
    verb = "Raises " if heading == "Raises:" else ""
    return "\n".join(f"- {verb}`{name}`: {text}" for name, text in entries)


if __name__ == "__main__":
    print(reference_page(), end="")
