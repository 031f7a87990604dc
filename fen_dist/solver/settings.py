"""The `solver.*` keys."""

from dataclasses import dataclass
from typing import Literal

from data_prep.io.errors import require
from data_prep.io.roles import SAME_SCORING, Role, setting

ADAPTIVE = ("dopri5", "dopri8", "bosh3", "adaptive_heun", "fehlberg2")

# Rounding noise in the networks looks like solver error: below these tolerances the number of
# evaluations soars and the solution gets no better.
TOLERANCE_FLOOR = {"fp32": 0.0, "fp16": 1e-5, "bf16": 1e-4}


@dataclass(frozen=True)
class SolverSettings:
    """How du/dt is integrated. Times are in typical frame steps, values are standardised."""

    ROLE = Role.RESCUE

    method: Literal[
        "dopri5", "dopri8", "bosh3", "adaptive_heun", "fehlberg2",
        "rk4", "heun3", "heun2", "midpoint", "euler",
    ] = "bosh3"  # fmt: skip
    """The training solver. The first five are adaptive; the others take fixed steps."""
    rtol: float = setting(1e-2, gt=0, lt=1)
    """Relative tolerance in training."""
    atol: float = setting(1e-2, gt=0, lt=1)
    """Absolute tolerance in training."""
    step_size: float = setting(1.0, gt=0)
    """The step of a fixed-step method."""
    eval_tolerance: float | None = setting(
        None, Role.RESULT, gt=0, lt=1, automatic=True, unsearchable=SAME_SCORING
    )
    """Tolerance of dopri5 in validation, tests and forecasts. Default: 1e-4, or the training
    tolerance if that is tighter."""
    max_evaluations: int = setting(2000, Role.FREE, gt=0)
    """A solve fails after this many evaluations of du/dt (longer ones: for every ten steps)."""
    gradient: Literal["auto", "direct", "recompute", "adjoint"] = "auto"
    """`direct` keeps the networks' activations; `recompute` keeps only states; `auto` keeps what
    fits in `solver.memory_gb` and recomputes the rest; `adjoint` solves backwards in time."""
    memory_gb: float | None = setting(None, Role.MACHINE, gt=0)
    """Activations that `auto` may keep in a solve. Default: 40% of a GPU's memory, or of a CPU
    core's share of the memory, up to 4."""
    compile: bool = setting(False, Role.EXECUTION)
    """Fuse du/dt and its backward pass with torch.compile. No gain has been measured."""

    def __post_init__(self) -> None:
        require(
            max(self.rtol, self.atol) >= 1e-8 and self.evaluation_tolerance >= 1e-8,
            "A tolerance below 1e-8 is finer than the state's fp32 rounding and cannot be met. "
            "Raise solver.rtol, solver.atol or solver.eval_tolerance.",
        )
        require(
            not self.compile or self.gradient != "adjoint",
            "solver.compile=true does not work with solver.gradient=adjoint.",
        )

    @property
    def evaluation_tolerance(self) -> float:
        return self.eval_tolerance or min(1e-4, max(self.rtol, self.atol))
