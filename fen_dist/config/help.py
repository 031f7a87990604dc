"""The text of `--help`, and the settings page of the manual: `python -m fen_dist.config.help`."""

import inspect
import json
import textwrap
from collections.abc import Sequence
from typing import Literal, get_args, get_origin

from fen_dist.config.keys import explanations, keys, sections
from fen_dist.config.presets import presets, summary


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


def _rows(section: str) -> list[tuple[str, str, str]]:
    rows = []
    for name, text in explanations(section).items():
        key = keys()[name]
        if get_origin(key.type) is Literal:
            text += f" One of: {', '.join(map(str, get_args(key.type)))}."
        rows.append((name, json.dumps(key.default, separators=(",", ":")).replace('"', ""), text))
    return rows


if __name__ == "__main__":
    print(settings_page(), end="")
