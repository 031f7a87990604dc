"""Measured figures as Markdown, and their places in the manual."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def table(header, rows):
    lines = [header, [":--", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def rewrite(page, name, paragraphs):
    """Replace the part of the page between the two marks with this name."""
    begin, end = (f"<!-- {word} {name} -->" for word in ("begin", "end"))
    before, rest = (ROOT / page).read_text().split(begin)
    (ROOT / page).write_text("\n\n".join([before + begin, *paragraphs, end + rest.split(end)[1]]))
