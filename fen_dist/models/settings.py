"""The `model.*` keys, and the table of models."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

from data_prep.errors import require

# Each model's class, and its value for every setting that is left unset.
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "tfen": (
        "fen_dist.models.fen:FEN",
        {"terms": ["free_form", "transport"], "width": 96, "depth": 4, "context": 1},
    ),
    "fen": (
        "fen_dist.models.fen:FEN",
        {"terms": ["free_form"], "width": 128, "depth": 4, "context": 1},
    ),
    "ct_mpnn": (
        "fen_dist.models.baselines.ct_mpnn:CTMPNN",
        {"width": 60, "depth": 3, "context": 1},
    ),
    "gwn": ("fen_dist.models.baselines.gwn:GraphWaveNet", {"width": 32, "depth": 8, "context": 12}),
    "pa_dgn": ("fen_dist.models.baselines.pa_dgn:PADGN", {"width": 64, "depth": 2, "context": 5}),
}

TERMS = ("free_form", "transport")


@dataclass(frozen=True)
class ModelSettings:
    """The model. Settings that are left unset follow `model.name`."""

    name: str = "tfen"
    """`tfen`, `fen`, `flux_fen`, or a baseline: `ct_mpnn`, `gwn`, `pa_dgn`."""
    terms: list[str] | None = None
    """The PDE's terms: `free_form`, `transport`."""
    width: int | None = None
    """Units in a hidden layer."""
    depth: int | None = None
    """Number of hidden layers."""
    context: int | None = None
    """Frames that the model reads, the start frame included."""
    horizon: int | None = None
    """`gwn` only: the steps that it forecasts at once. Default: `train.horizon`."""
    position: bool = True
    """Whether the networks see where they are."""
    period: float | Literal["year", "day"] | None = None
    """Lets the networks see the phase of this period: `year`, `day`, or a length (in days for
    dated data, otherwise in the data's time unit)."""
    prescribed: bool = False
    """Fixed nodes follow their recorded values over time, which are then inputs and not scored.
    By default they keep the start frame's values."""
    tuned: bool = True
    """False evaluates the networks by their plain formula, which is slower and easier to debug."""
    node_sum: Literal["torch", "torch_scatter"] = "torch"
    """What sums cells to nodes. `torch_scatter` (an extra) has a fixed order on GPUs too."""

    def __post_init__(self) -> None:
        require(
            self.name in MODELS,
            f"model.name={self.name} is not a model. Choose from: {', '.join(MODELS)}.",
        )
        for key, most in (("width", 8192), ("depth", 64), ("context", 256), ("horizon", 1000)):
            value = getattr(self, key)
            require(
                value is None or 1 <= value <= most,
                f"model.{key} must be between 1 and {most}, not {value}.",
            )
        require(
            not isinstance(self.period, int | float) or self.period > 0,
            f"model.period must be above 0, not {self.period}.",
        )
        if self.terms is not None:
            self._check_terms(self.terms)

    def _check_terms(self, terms: list[str]) -> None:
        require("terms" in MODELS[self.name][1], f"model.name={self.name} has no model.terms.")
        require(terms, "model.terms is empty. Name at least one term.")
        require(len(set(terms)) == len(terms), f"model.terms={terms} names a term twice.")
        for term in terms:
            require(
                term in TERMS,
                f"model.terms names {term}, which is not a term. Choose from: {', '.join(TERMS)}.",
            )

    def resolved(self) -> ModelSettings:
        """Fill what is unset with the named model's own values."""
        defaults = MODELS[self.name][1]
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})
