"""The `model.*` keys, and the table of models."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from data_prep.io.errors import require
from data_prep.io.roles import SAME_SCORING, Role, setting

_PAPER = {
    "depth": 4,
    "context": 1,
    "cell_inputs": "vertices",
    "conditioning": [],
    "memory_stages": 0,
    "shared_network": False,
}
_FLUX = {
    "terms": ["source", "advection", "diffusion", "relaxation", "trend", "flux"],
    "width": 48,
    "depth": 2,
    "context": 6,
    "cell_inputs": "gradients",
    "conditioning": ["statistics", "lead_time"],
    "memory_stages": 3,
    "shared_network": True,
}
_LATENT = {
    "terms": ["source", "transport"],
    "width": 96,
    "depth": 2,
    "context": 30,
    "memory_stages": 2,
    "hidden_fields": None,
    "dropout": 0.2,
    "smoothness": 10.0,
    "pooling": False,
    "drift": None,
    "cycles": None,
    "cycle_steps": None,
    "mean_cycle": None,
}

# Each model's class, and its value for every setting that is left unset.
MODELS: dict[str, tuple[str, dict[str, Any]]] = {
    "latent_fen": ("fen_dist.models.latent:LatentFEN", _LATENT),
    "tfen": (
        "fen_dist.models.fen:FEN",
        {**_PAPER, "terms": ["free_form", "transport"], "width": 96},
    ),
    "fen": ("fen_dist.models.fen:FEN", {**_PAPER, "terms": ["free_form"], "width": 128}),
    "flux_fen": ("fen_dist.models.fen:FEN", _FLUX),
    "ct_mpnn": (
        "fen_dist.models.baselines.ct_mpnn:CTMPNN",
        {"width": 60, "depth": 3, "context": 1},
    ),
    "gwn": (
        "fen_dist.models.baselines.gwn:GraphWaveNet",
        {"width": 32, "depth": 8, "context": 12, "horizon": None},
    ),
    "pa_dgn": ("fen_dist.models.baselines.pa_dgn:PADGN", {"width": 64, "depth": 2, "context": 5}),
}

_OF_SOME_MODELS = sorted(
    {key for _, own in MODELS.values() for key in own} - {"width", "depth", "context"}
)

# Each is defined under this name in `fen_dist.models.fen.terms`.
TERMS = (
    "free_form", "transport", "source", "advection", "diffusion", "relaxation", "trend", "flux",
)  # fmt: skip


@dataclass(frozen=True)
class ModelSettings:
    """The model. Settings that are left unset follow `model.name`."""

    ROLE = Role.RESULT

    name: str = setting("latent_fen", format_1="tfen")
    """`latent_fen`, `tfen`, `fen`, `flux_fen`, or a baseline: `ct_mpnn`, `gwn`, `pa_dgn`."""
    terms: list[str] | None = setting(None, automatic=True)
    """The PDE's terms: `free_form`, `transport`, `source`, `advection`, `diffusion`, `relaxation`,
    `trend`, `flux`, or the import path of a class of your own. `latent_fen` has `source`,
    `transport` and yours."""
    width: int | None = setting(None, automatic=True)
    """Units in a hidden layer."""
    depth: int | None = setting(None, automatic=True)
    """Number of hidden layers."""
    context: int | None = setting(None, automatic=True)
    """Frames that the model reads, the start frame included."""
    cell_inputs: Literal["vertices", "gradients"] | None = setting(None, automatic=True)
    """How the networks see a field in a cell: its `vertices`' values and offsets, as in the paper,
    or its mean and `gradients`, which do not depend on the mesh's resolution."""
    conditioning: list[Literal["statistics", "lead_time"]] | None = setting(None, automatic=True)
    """Further inputs: each node's training mean and spread (`statistics`), and the `lead_time`.
    Static fields and forcing are read whenever `data.inputs` names them."""
    node_statistics: bool = True
    """False gives every node the whole field's mean and spread in place of its own. It is turned
    off for data that is scored on other meshes than it is trained on."""
    memory_stages: int | None = setting(None, automatic=True)
    """Networks that digest the context frames once a window; each looks one cell further, and
    in `latent_fen` one stencil. Its default is 2, and 6 on the sphere."""
    hidden_fields: int | None = setting(None, gt=0, le=256, added=True)
    """`latent_fen`: the fields that evolve beside the variables. Default: 8 for every 48 of
    `model.width`, and as many more as make all fields a multiple of 8."""
    dropout: float | None = setting(None, ge=0, lt=1, automatic=True, added=True)
    """`latent_fen`: the share of first-layer units that each training window goes without."""
    smoothness: float | None = setting(None, ge=0, automatic=True, added=True)
    """`latent_fen`: the weight in the loss of the hidden fields' squared second difference in
    time. It keeps the ODE from growing stiff."""
    pooling: bool | None = setting(None, automatic=True, added=True)
    """`latent_fen`: lets every node see the domain's means and second moments, across land too.
    It suits data whose frames are each normalised as a whole."""
    drift: bool | None = setting(None, automatic=True, added=True)
    """`latent_fen`: measure the state from its trailing mean, and hide the training means.
    Default: by rule."""
    cycles: list[float] | None = setting(None, automatic=True, added=True)
    """`latent_fen`: the periods whose phase it sees, in the unit of `model.period`. Default: the
    day and the year, where the training split resolves them."""
    cycle_steps: float | None = setting(None, ge=0, le=255, automatic=True, added=True)
    """`latent_fen`: it reads the change of this many steps ago; 0 for none. Default: the shortest
    cycle, if that change beats persistence."""
    mean_cycle: int | None = setting(None, ge=0, le=85, automatic=True, added=True)
    """`latent_fen`: the steps of a cycle that is too fast for the ODE, such as the day in 6-hourly
    frames. Its recent mean is taken out and added back; 0 for none. Default: by rule."""
    shared_network: bool | None = setting(None, automatic=True)
    """One network for all terms, in place of one each."""
    boundary: Literal["open", "closed"] = "open"
    """Whether the `flux` term may cross the boundary. If `closed`, it conserves integrals."""
    resolution: float | None = setting(None, gt=0, automatic=True)
    """The node spacing that the model is made for, in scaled coordinates; on finer meshes its
    memory is smoothed to that. Default: the training mesh's."""
    velocity_unit: float | None = setting(None, gt=0, automatic=True)
    """The velocity of `transport` for a network's output of one, in scaled lengths a time unit.
    Default: 0.3 node spacings; with `train.units=data`, 1 as in the paper."""
    horizon: int | None = setting(None, automatic=True)
    """`gwn` only: the steps that it forecasts at once. Default: `train.horizon`."""
    position: bool = True
    """Whether the networks see where they are."""
    period: float | Literal["year", "day"] | None = None
    """Lets the networks see the phase of this period: `year`, `day`, or a length (in days for
    dated data, otherwise in the data's time unit)."""
    prescribed: bool = setting(False, unsearchable=SAME_SCORING)
    """Fixed nodes follow their recorded values over time, which are then inputs and not scored.
    By default they keep the start frame's values."""
    tuned: bool = setting(True, Role.EXECUTION)
    """False evaluates the networks by their plain formula, which is slower and easier to debug."""
    node_sum: Literal["torch", "torch_scatter"] = setting("torch", Role.EXECUTION)
    """What sums cells to nodes. `torch_scatter` (an extra) uses its `segment_csr`."""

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
        require(0 <= (self.memory_stages or 0) <= 32, "model.memory_stages must be from 0 to 32.")
        for key in _OF_SOME_MODELS:
            require(
                getattr(self, key) is None or key in MODELS[self.name][1],
                f"model.name={self.name} has no model.{key}.",
            )
        require(
            all(length > 0 for length in self.cycles or ()),
            f"model.cycles={self.cycles} must list periods above 0.",
        )
        require(
            not self.cycle_steps or 2 <= self.cycle_steps <= (self.context or 256) - 1,
            f"model.cycle_steps={self.cycle_steps} must be 0, or from 2 to model.context - 1.",
        )
        require(
            not self.mean_cycle or 2 <= self.mean_cycle <= ((self.context or 256) - 1) // 3,
            f"model.mean_cycle={self.mean_cycle} must be 0, or from 2 to under model.context / 3.",
        )
        if self.terms is not None:
            self._check_terms(self.terms)

    def _check_terms(self, terms: list[str]) -> None:
        require(terms, "model.terms is empty. Name at least one term.")
        require(len(set(terms)) == len(terms), f"model.terms={terms} names a term twice.")
        known = MODELS[self.name][1]["terms"] if self.name == "latent_fen" else TERMS
        for term in terms:
            require(
                term in known or "." in term,
                f"model.terms names {term}, which is not a term of {self.name}. Choose from: "
                f"{', '.join(known)}, or give a class's import path. The paper's terms need "
                "model.name=tfen.",
            )

    @property
    def inflow_advice(self) -> str:
        """What to add to the news that a forecast has diverged."""
        if not self.has_paper_transport:
            return ""
        return (
            " The paper's `transport` term blows up where flow enters the mesh: hold those nodes "
            "with data.fixed, or use model.name=latent_fen, which cannot."
        )

    @property
    def has_paper_transport(self) -> bool:
        return self.name != "latent_fen" and "transport" in self.resolved().term_names

    @property
    def term_names(self) -> list[str]:
        return self.terms or []

    def resolved(self) -> "ResolvedModelSettings":
        """Fill what is unset with the named model's own values."""
        unset = {k: v for k, v in MODELS[self.name][1].items() if getattr(self, k) is None}
        if self.cycle_steps and self.context is None:
            unset["context"] = max(unset["context"], math.ceil(self.cycle_steps) + 1)
        if self.mean_cycle and self.context is None:
            unset["context"] = max(unset["context"], 3 * self.mean_cycle + 1)
        return ResolvedModelSettings(**vars(self) | unset)


@dataclass(frozen=True, kw_only=True)
class ResolvedModelSettings(ModelSettings):
    """With the named model's own value for every setting that was unset."""

    width: int
    depth: int
    context: int

    @property
    def periods(self) -> list[float]:
        """Those whose phase the model sees."""
        return [*(self.cycles or ()), *([float(self.period)] if self.period else [])]
