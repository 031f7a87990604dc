"""An order of the nodes in which those that are close in the list are close in space."""

import numpy as np

MOST_UNORDERED = 8192
"""A larger mesh has its nodes along the curve, and a store chunks them in boxes."""
BOX_NODES = 2048


def curve_order(points: np.ndarray, box: int = BOX_NODES) -> np.ndarray:
    """Return the points' order along a Z-shaped curve through boxes of `box` points each.

    The points are halved along their longest side, again and again, so the boxes are small where
    the points are dense. Within a box they keep their order.
    """
    order, pending = np.arange(len(points)), [(0, len(points))]
    while pending:
        first, last = pending.pop()
        own = order[first:last]
        if len(own) <= box:
            own.sort()
            continue
        axes = np.ascontiguousarray(points[own].T)
        own[:] = own[axes[np.ptp(axes, axis=1).argmax()].argsort(kind="stable")]
        middle = first + -(-len(own) // box) // 2 * box
        pending += [(first, middle), (middle, last)]
    return order
