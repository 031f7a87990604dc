"""Tables for the terminal."""

import sys
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from fen_dist.reporting.scores import Scores, closing_table


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False, show_edge=False)
    for number, name in enumerate(header):
        table.add_column(name, justify="right" if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    # Without markup, a variable named `[b]` stays text. A log has no width to fold to.
    width = None if sys.stdout.isatty() else 200
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    console.print(f"\n{title}", style="bold")
    console.print(table)


def print_verdict(scores: Scores) -> None:
    print(f"\n{textwrap.fill(scores['verdict'], 100)}")


def print_closing_table(name: str, metrics: dict[str, Any]) -> None:
    """Print the verdict, and the model's MAE beside the references'."""
    print_verdict(metrics["test"])
    table = closing_table(name, metrics)
    print_table(table.title, table.header, table.rows)
    print(table.note)
