"""The space that is searched unless `tune.space` names one: the neighbourhood of the settings."""

from typing import Any

from fen_dist.config.settings import Settings
from fen_dist.solver.settings import ADAPTIVE

TOLERANCES = (1e-4, 1e-3, 1e-2, 1e-1)
WIDTH_SHARES = (1 / 3, 2 / 3, 1, 4 / 3)
NODE_SHARES = (0.25, 0.5)
FEWEST_NODES = 20


def default_space(
    settings: Settings, own: float, nodes: int, *, has_solver: bool
) -> dict[str, Any]:
    """`own` is `data.nodes`, and `nodes` the size of the smallest mesh that it gives."""
    model, solver, space = settings.model.resolved(), settings.solver, {}
    if has_solver and solver.method in ADAPTIVE:
        space["solver.rtol,solver.atol"] = sorted({*TOLERANCES, solver.rtol})
    space["model.width"] = sorted({max(1, round(share * model.width)) for share in WIDTH_SHARES})
    space["model.depth"] = list(range(max(1, model.depth - 2), model.depth + 2))
    coarser = [
        share * own if isinstance(own, float) else round(share * own)
        for share in NODE_SHARES
        if share * nodes >= FEWEST_NODES
    ]
    return {**space, "data.nodes": [*coarser, own]} if coarser else space
