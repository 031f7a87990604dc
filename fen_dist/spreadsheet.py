"""Text for CSV files that a spreadsheet will not run."""

import csv
import io
from typing import Any


def as_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def to_csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(
        {k: as_text(x) if isinstance(x, str) else x for k, x in row.items()} for row in rows
    )
    return text.getvalue()
