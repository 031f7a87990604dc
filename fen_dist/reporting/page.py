"""A self-contained HTML page of tables and pictures. All text is escaped."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


@dataclass(frozen=True)
class Picture:
    title: str
    png: bytes
    note: str = ""


@dataclass(frozen=True)
class Animation:
    """It opens on its last frame, with a slider and a button to play it."""

    title: str
    jpegs: Sequence[bytes]
    labels: Sequence[str]
    note: str = ""


@dataclass(frozen=True)
class Listing:
    """Preformatted text, folded away under its title."""

    title: str
    text: str


Item = Table | Picture | Animation | Listing


@dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[Item]


def render_page(title: str, summary: str, sections: Sequence[Section], verdict: str = "") -> str:
    """Return the page; sections without items are left out."""
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    environment.filters["kind"] = lambda item: type(item).__name__
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        title=title, summary=summary, verdict=verdict, sections=[s for s in sections if s.items]
    )
