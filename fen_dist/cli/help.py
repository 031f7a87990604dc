"""The text of `--help`, and the settings page of the manual: `python -m fen_dist.cli.help`."""

import ast
import inspect
import json
import textwrap
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, get_args, get_origin

from fen_dist.cli.arguments import presets, summary
from fen_dist.config.keys import keys, sections


def help_text(command: str, description: str, shown: Sequence[str]) -> str:
    lines = [
        f"usage: python -m fen_dist.{command} [preset | file.yaml ...] [key=value ...]",
        "",
        description.strip(),
        "",
        "Presets (merged from left to right, then the overrides):",
        *(f"  {name:15}{summary(path)}" for name, path in presets().items()),
        "",
        "Keys, with their defaults:",
    ]
    for section in shown:
        for name, default, text in _rows(section):
            lines += [f"  {name}={default}", textwrap.indent(textwrap.fill(text, 92), " " * 6)]
    return "\n".join(lines)


def settings_page() -> str:
    lines = [
        "# Settings",
        "",
        "    python -m fen_dist.COMMAND [preset | file.yaml ...] [key=value ...]",
        "",
        "Presets and files merge from left to right, then the overrides. Lists look like `[a,b]`,",
        "and `null` unsets a key. `${...}` is not expanded.",
        "`make docs` generates this page from the code.",
        "",
        "| Preset | |",
        "|---|---|",
        *(f"| `{name}` | {summary(path)} |" for name, path in presets().items()),
    ]
    for section, cls in sections().items():
        lines += ["", f"## {section}", "", inspect.getdoc(cls) or "", ""]
        lines += ["| Key | Default | Meaning |", "|---|---|---|"]
        lines += [f"| `{name}` | `{default}` | {text} |" for name, default, text in _rows(section)]
    return "\n".join(lines) + "\n"


def explanations(section: str) -> dict[str, str]:
    """The docstring under each of a section's fields, by dotted name."""
    (definition,) = ast.parse(inspect.getsource(sections()[section])).body
    assert isinstance(definition, ast.ClassDef)
    return {
        f"{section}.{ast.unparse(field.target)}": " ".join(ast.literal_eval(text.value).split())
        for field, text in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def _rows(section: str) -> list[tuple[str, str, str]]:
    rows = []
    for name, text in explanations(section).items():
        key = keys()[name]
        choices = (
            get_args(key.type) if get_origin(key.type) is Literal else key.about.get("choices")
        )
        if choices:
            text += f" One of: {', '.join(choices)}."
        rows.append((name, json.dumps(key.default, separators=(",", ":")).replace('"', ""), text))
    return rows


if __name__ == "__main__":
    print(settings_page(), end="")
