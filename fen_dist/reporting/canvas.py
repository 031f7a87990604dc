"""Matplotlib figures in one style, without pyplot's global state."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

WIDTH, DPI = 11.2, 100
MOST_FEATURES = 6
"""Further variables are in the tables, and in no picture."""
STYLE: Any = {
    # Users' names are text, also with a dollar sign in them.
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextmanager
def figure(
    rows: int, columns: int, height: float, width: float = WIDTH
) -> Iterator[tuple[Figure, np.ndarray]]:
    """Yield a figure, `height` inches a row, and its axes (row, column). Encode it in the block."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        drawing = Figure((width, rows * height), DPI, layout="constrained")
        FigureCanvasAgg(drawing)
        yield drawing, drawing.subplots(rows, columns, squeeze=False)


def png(drawing: Figure) -> bytes:
    drawing.canvas.draw()
    return encode(drawing, "png")


def encode(drawing: Figure, kind: str) -> bytes:
    """Return the canvas as it was last drawn, as `png` or `jpeg`."""
    assert isinstance(drawing.canvas, FigureCanvasAgg)
    content = io.BytesIO()
    image = Image.fromarray(np.asarray(drawing.canvas.buffer_rgba())).convert("RGB")
    image.save(content, kind, quality=88, subsampling=0, compress_level=3)
    return content.getvalue()


def shortened(name: str, most: int) -> str:
    return name if len(name) <= most else f"{name[: (most - 1) // 2]}…{name[-((most - 1) // 2) :]}"


def with_units(name: str, units: str) -> str:
    return f"{name} [{units}]" if units else name
