"""Tables for the terminal."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(title=title, box=box.SIMPLE_HEAD, title_justify="left")
    for number, name in enumerate(header):
        table.add_column(name, justify="right" if number else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    # Without markup, a variable named `[b]` stays text.
    Console(markup=False, highlight=False, emoji=False).print(table)


def print_closing_table(name: str, metrics: dict[str, Any]) -> None:
    """Set the model's MAE beside the references'."""
    splits = {split: metrics[split] for split in ("val", "test") if split in metrics}
    keys = {
        name: "mae",
        "persistence": "persistence_mae",
        "damped persistence": "damped_persistence_mae",
    }

    def cell(scores: dict[str, Any], key: str) -> str:
        ratio = (
            f" ({scores[key] / scores['persistence_mae']:.3f})" if scores["persistence_mae"] else ""
        )
        return f"{scores[key]:.4g}{ratio}"

    rows = [[label, *(cell(x, key) for x in splits.values())] for label, key in keys.items()]
    rows.append(["evaluations a window", *(f"{x['nfe']:.0f}" for x in splits.values())])
    if any(x["diverged"] for x in splits.values()):
        rows.append(
            ["diverged (scored as persistence)", *(str(x["diverged"]) for x in splits.values())]
        )
    print_table(
        f"MAE over {metrics['horizon']} steps (relative to persistence)",
        ["", *(f"{split}, {x['windows']} windows" for split, x in splits.items())],
        rows,
    )
