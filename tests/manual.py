"""The commands and examples of the manual's pages."""

import importlib
import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]
PAGES += sorted(DOCS.parent.glob("benchmarks/*.md"))


def commands(page):
    """Each `python -m fen_dist.COMMAND` of a page's code, as the module and its arguments."""
    text = (DOCS / page).read_text().replace("\\\n", "")
    lines = re.findall(r"^[^`|\n]*python -m (fen_dist\.[a-z]+ .*)", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def run(module, *arguments):
    assert importlib.import_module(module).main(arguments) == 0, (module, arguments)
